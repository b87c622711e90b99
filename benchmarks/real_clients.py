"""Checks the detector against real programs: nmap, OpenSSH, curl and others, talking to real servers.

    sudo python benchmarks/real_clients.py [--keep DIR] [CASE...]
    python benchmarks/real_clients.py --reuse DIR [--model M] [CASE...]

An attack is right when an incident has its class and names the client. Ordinary traffic is right when it
raises no incident. Every packet carries its sender's own address and stays inside `real_lab`'s namespaces.
"""

import argparse
import csv
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import real_lab

SIDE_BY_SIDE = 8  # most cases spend their time waiting
NMAP = "nmap -n"
KEY = "-F ssh -i key"
TYPED = "ssh -F ssh -o PubkeyAuthentication=no $SERVER true"
SLOW = "slowhttptest -c 300 -r 50 -i 5 -l 40 -u http://$SERVER/"


def times(count, command):
    return f"for n in $(seq {count}); do {command}; done"


def at_once(count, command):
    return f"for job in $(seq {count}); do ({command}) & done; wait"


def fails(command, status):
    """The status tells a refusal from a command that never ran."""
    return f"{{ {command} && exit 1 || test $? = {status}; }}"


WRONG_SSH = fails(f"sshpass -p wrong$job$n {TYPED}", 5)
WRONG_FTP = fails("curl -s -u guest:wrong$job$n ftp://$SERVER/", 67)

# The slowest of each class come first, so that they overlap with the rest.
CASES = {
    "R2L": {
        "ssh_guessing": times(15, WRONG_SSH),
        "ssh_guessing_parallel": at_once(4, times(10, WRONG_SSH)),
        "ssh_guessing_no_delay": times(25, WRONG_SSH.replace("$SERVER", "$FAR")),
        "ftp_guessing": times(15, WRONG_FTP),
        "ftp_guessing_parallel": at_once(4, times(10, WRONG_FTP)),
    },
    "DoS": {
        "slow_headers": f"{SLOW} -H",
        "slow_body": f"{SLOW} -B",
        "ping_flood": "ping -q -f -c 30000 $SERVER",
        "ping_flood_large": "ping -q -f -s 1400 -c 10000 $SERVER",
        "syn_flood": "hping3 -n -q -S -p 80 -i u200 -c 15000 $SERVER",
        "syn_flood_silent": fails("hping3 -n -q -S -p 443 -i u200 -c 15000 $WALLED", 1),
        "udp_flood": "hping3 -n -q --udp -p 5000 -d 512 -i u200 -c 15000 $SERVER",
        "udp_flood_one_flow": "nping -q -N --udp -p 53 --data-length 512 --rate 5000 -c 15000 $SERVER",
    },
    "Probe": {
        "nmap_slow": f"{NMAP} -sS --scan-delay 2s --top-ports 40 $SERVER",
        "nmap_polite": f"{NMAP} -sS -T2 -F $SERVER",
        "nmap_udp": f"{NMAP} -sU --top-ports 50 $SERVER",
        "nmap_protocols": f"{NMAP} -sO -p 0-50 $SERVER",
        **{f"nmap_{name}": f"{NMAP} -s{name[0].upper()} $SERVER" for name in ("syn", "fin", "null", "xmas")},
        "nmap_ack": f"{NMAP} -sA $SERVER",
        "nmap_connect": f"{NMAP} -sT $SERVER",
        "nmap_fast": f"{NMAP} -F $SERVER",
        "nmap_firewalled": f"{NMAP} -sS $WALLED",
        "nmap_versions": f"{NMAP} -sV $SERVER",
        "nmap_os": f"{NMAP} -O $SERVER",
        "nmap_os_two_ports": f"{NMAP} -O -p 22,81 $SERVER",
        "nmap_ipv6": f"{NMAP} -6 -sS $SERVER6",
        "nmap_ping_sweep": f"{NMAP} -sn 10.77.1.0/24",
        "nmap_port_sweep": f"{NMAP} -Pn -p 22 10.77.1.0/24",
        # On its own link nmap finds hosts by ARP, so only the 16 that exist are sent IP packets.
        "nmap_local_sweep": f"{NMAP} -p 22,80,445 --exclude $CLIENT 10.77.0.0/24",
    },
    "normal": {
        "ping": "ping -c 30 $SERVER & ping -c 100 -i 0.2 $FAR & ping -c 20 $SERVER6; wait",
        "closed_port_retries": times(60, fails("curl -s http://$SERVER:8080/", 7) + "; sleep 0.5"),
        "silent_port_retries": times(10, fails("curl -s -m 3 http://$WALLED:5432/", 28)),
        "ssh_mistyped": f"{times(2, WRONG_SSH)}; sshpass -p $PASSWORD {TYPED}",
        "ftp_mistyped": f"{times(2, WRONG_FTP)}; curl -sS -u guest:$PASSWORD ftp://$SERVER/",
        "curl": times(200, "curl -fsS -o /dev/null http://$SERVER/files/$((n % 40 + 1))"),
        "curl_tls": times(60, "curl -fsSk -o /dev/null https://$SERVER/"),
        "wrk": "wrk -t 1 -c 50 -d 2 http://$SERVER/",
        "wrk_new_connections": "wrk -t 1 -c 20 -d 2 -H 'Connection: close' http://$SERVER/",
        "ssh_key_loop": times(40, f"ssh {KEY} $SERVER uptime"),
        "scp": times(20, f"scp {KEY} files/$n $SERVER:") + f"; scp {KEY} large $SERVER:",
        "rsync": times(5, f"rsync -a --rsync-path $(command -v rsync) -e 'ssh {KEY}' files $SERVER:$n"),
        "ftp_one_session": "curl -sS -u guest:$PASSWORD ftp://$SERVER/files/[1-40] > /dev/null",
        "ftp_many_sessions": times(40, "curl -sS -u guest:$PASSWORD -o /dev/null ftp://$SERVER/files/$n"),
        "traceroute": "for how in '' -I -T; do traceroute -n $how $FAR; done",
        "traceroute_silent": "traceroute -n -w 1 $WALLED",
    },
}
TRUTH = {name: label for label, cases in CASES.items() for name in cases}


def record(names, folder):
    """Adds these cases to the folder, and returns those whose command failed."""

    def succeeds(name):
        capture = folder / f"{name}.pcap"
        partial = capture.with_suffix(".partial")
        done = real_lab.record(CASES[TRUTH[name]][name], partial)
        if done.returncode:
            partial.unlink(missing_ok=True)
            print(f"{name} exited with {done.returncode}:\n{done.stdout[-1000:]}", file=sys.stderr)
        else:
            partial.replace(capture)
        return not done.returncode

    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(SIDE_BY_SIDE) as threads:
        failed = [name for name, ran in zip(names, threads.map(succeeds, names), strict=True) if not ran]
    rows = [("file", "expected", "attacker")]
    for name, label in TRUTH.items():
        client = real_lab.CLIENT6 if "ipv6" in name else real_lab.CLIENT
        if (folder / f"{name}.pcap").exists():
            rows.append((f"{name}.pcap", label, "-" if label == "normal" else client))
    (folder / "truth.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    return failed


def score(names, folder, model):
    """Prints expected against found, and returns the cases where they differ."""
    from detection import watched

    from greywatch import Detector
    from greywatch_sensor.captures import read_frames

    detector = Detector.load(model)
    with (folder / "truth.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if Path(row["file"]).stem in names]
    results = {"attacks": {}, "ordinary": {}}
    print(f"{'case':24}{'expected':10}{'':7}{'connections':>11}{'flagged':>9}  incidents")
    for row in rows:
        watches, connections = watched(read_frames(folder / row["file"]), {"model": detector})
        name, incidents = Path(row["file"]).stem, watches["model"].incidents()
        if row["expected"] == "normal":
            right = results["ordinary"][name] = not incidents
        else:
            wanted = row["expected"], row["attacker"]
            right = results["attacks"][name] = any((i.label, i.source) == wanted for i in incidents)
        found = " | ".join(f"{incident.label}: {incident.summary}" for incident in incidents) or "none"
        print(
            f"{name:24}{row['expected']:10}{'right' if right else 'WRONG':7}{connections:11,}"
            f"{watches['model'].flagged.total():9,}  {found}"
        )
    for kind, cases in results.items():
        print(f"{kind}: {sum(cases.values())} of {len(cases)} right")
    return [name for cases in results.values() for name, right in cases.items() if not right]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="all of them, unless some are named")
    parser.add_argument("--model", default="live")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--keep", type=Path, metavar="DIR", help="keep the captures and truth.tsv here")
    source.add_argument("--reuse", type=Path, metavar="DIR", help="score kept captures, and record nothing")
    options = parser.parse_args()
    names = options.cases or list(TRUTH)
    if unknown := set(names) - set(TRUTH):
        parser.error(f"no case is named {', '.join(sorted(unknown))}; there are {', '.join(TRUTH)}")
    if options.reuse and not (options.reuse / "truth.tsv").is_file():
        parser.error(f"{options.reuse} has no truth.tsv; record into it with --keep")
    if not options.reuse and (problem := real_lab.lacking()):
        parser.error(problem)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.reuse or options.keep or Path(scratch)
        failed = [] if options.reuse else record(names, folder)
        wrong = score(set(names) - set(failed), folder, options.model)
    if failed:
        print(f"not recorded: {', '.join(failed)}")
    return 1 if failed or wrong else 0


if __name__ == "__main__":
    sys.exit(main())
