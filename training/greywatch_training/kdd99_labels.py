"""KDD Cup 1999's attack names, their classes, and the contest's costs."""

from greywatch.records.rules import fold

ATTACKS = {
    "normal": "normal",
    "DoS": "back land neptune pod smurf teardrop apache2 mailbomb processtable udpstorm",
    "Probe": "ipsweep nmap portsweep satan mscan saint",
    "R2L": "ftp_write guess_passwd imap multihop phf spy warezclient warezmaster "
    "named sendmail snmpgetattack snmpguess worm xlock xsnoop",
    "U2R": "buffer_overflow loadmodule perl rootkit httptunnel ps sqlattack xterm",
}
CLASS_OF = {fold(attack): name for name, attacks in ATTACKS.items() for attack in (name, *attacks.split())}

# COSTS[truth][verdict]
COSTS = {
    "normal": {"normal": 0, "Probe": 1, "DoS": 2, "U2R": 2, "R2L": 2},
    "Probe": {"normal": 1, "Probe": 0, "DoS": 2, "U2R": 2, "R2L": 2},
    "DoS": {"normal": 2, "Probe": 1, "DoS": 0, "U2R": 2, "R2L": 2},
    "U2R": {"normal": 3, "Probe": 2, "DoS": 2, "U2R": 0, "R2L": 2},
    "R2L": {"normal": 4, "Probe": 2, "DoS": 2, "U2R": 2, "R2L": 0},
}
