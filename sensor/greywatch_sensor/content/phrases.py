"""What is listened for in each protocol, and the automaton that hears it a byte at a time.

Letter case is ignored. In a phrase, a newline stands for CR, LF or NUL, and for the start of the stream.
"""

from collections import deque
from functools import cache
from typing import NamedTuple

import numpy as np

from greywatch.jit import Array

NONE, FTP, TELNET, RLOGIN, POP3, IMAP, SMTP, HTTP = range(8)

PORTS = {
    FTP: (21,),
    TELNET: (23, 2323),
    RLOGIN: (513,),
    POP3: (110,),
    IMAP: (143,),
    SMTP: (25, 587),
    HTTP: (80, 3128, 8000, 8001, 8008, 8080),
}

(
    LINE_END,
    NEW_NAME,  # a user name follows
    ROOT_NAME,
    GUEST_NAME,
    ATTEMPT,  # credentials were offered, so the next YES or NO is the verdict
    YES,
    NO,
    ACCEPTED,  # a verdict whether or not an attempt was seen
    REFUSED,
    ASIDE,  # the rest of this line is no verdict
    HOT,
    ACCESS,
    CREATION,
    SHELL,
    SU,
    COMPROMISE,
    ROOT_ID,
    # These count only as the last bytes of a segment, where the server stops to wait.
    NAME_PROMPT,
    PASSWORD_PROMPT,
    PROMPT,
    USER_PROMPT,
    ROOT_PROMPT,
) = (1 << bit for bit in range(22))

Phrases = dict[int, tuple[str, ...]]

_ROOTS, _GUESTS = ("root", "admin", "administrator"), ("anonymous", "ftp", "guest")
_ACCESS_FILES = ("/etc/passwd", "/etc/shadow", "/etc/sudoers", ".rhosts", "hosts.equiv", "authorized_keys")
_SYSTEM_FOLDERS = ("/etc", "/bin", "/sbin", "/usr/bin", "/usr/sbin", "/root", "/var/log", "/var/adm")


def _each(template: str, *words: str) -> tuple[str, ...]:
    return tuple(template.format(word) for word in words)


def _names(*templates: str) -> Phrases:
    return {
        event: tuple(phrase for template in templates for phrase in _each(template, *names))
        for event, names in ((ROOT_NAME, _ROOTS), (GUEST_NAME, _GUESTS))
    }


_SHELL_CLIENT = _names("\n{}\n") | {
    LINE_END: ("\n",),
    SU: ("\nsu\n", "\nsu ", "\nsudo ", "/bin/su\n", "/bin/su "),
    SHELL: _each("\n{}\n", "sh", "bash", "csh", "tcsh", "ksh", "zsh")
    + _each("/bin/{}\n", "sh", "bash", "csh"),
    CREATION: (*_each("\n{} ", "touch", "mkdir", "cp", "mv", "ln", "vi", "cc", "gcc", "wget", "tftp"), " > "),
    ACCESS: _ACCESS_FILES,
    HOT: (*_each("\ncd {}", *_SYSTEM_FOLDERS), "\n./", *_each("chmod {}", "+s", "u+s", "+x", "47", "777")),
}
_SHELL_SERVER: Phrases = {
    NAME_PROMPT: ("login: ", "login:", "username: ", "username:"),
    PASSWORD_PROMPT: ("password: ", "password:"),
    REFUSED: (*_each("login {}", "incorrect", "failed", "invalid"), "authentication failed", "access denied"),
    ACCEPTED: ("last login",),
    PROMPT: ("$ ", "% ", "> "),
    USER_PROMPT: ("$ ", "% "),  # a router's "> " is no Unix user's
    ROOT_PROMPT: ("# ",),
    ROOT_ID: ("uid=0(root)",),
    COMPROMISE: ("not found", "no such file", "segmentation fault"),
}

# For each protocol, what the client says and what the server says.
PHRASES: dict[int, tuple[Phrases, Phrases]] = {
    FTP: (
        _names("\nuser {}\n")
        | {
            NEW_NAME: ("\nuser ",),
            ATTEMPT: ("\nuser ", "\npass ", "\npass\n"),
            CREATION: _each("\n{} ", "stor", "stou", "appe", "mkd", "xmkd"),
            ACCESS: _ACCESS_FILES,
            HOT: (*_each("\ncwd {}", *_SYSTEM_FOLDERS), "\nsite exec ", "\nsite chmod "),
        },
        {ATTEMPT: ("\n331 ",), NO: ("\n530 ",), ACCEPTED: ("\n230 ", "\n230-")},
    ),
    TELNET: (_SHELL_CLIENT, _SHELL_SERVER),
    RLOGIN: (_SHELL_CLIENT, _SHELL_SERVER),
    POP3: (
        _names("\nuser {}\n", "\napop {} ")
        | {NEW_NAME: ("\nuser ", "\napop "), ATTEMPT: ("\npass ", "\napop ", "\nauth ")},
        {YES: ("\n+ok",), NO: ("\n-err",)},
    ),
    IMAP: (
        _names(" login {} ", ' login "{}"')
        | {NEW_NAME: (" login ",), ATTEMPT: (" login ", " authenticate ")},
        {LINE_END: ("\n",), ASIDE: ("\n* ",), YES: (" ok ",), NO: (" no ",)},
    ),
    SMTP: (
        {HOT: ("\nvrfy root", "\nexpn root", *_each("\nrcpt to:{}|", "", " ", "<", " <", '<"', ' <"'))},
        {REFUSED: ("\n535 ",), ACCEPTED: ("\n235 ", "\n354 ")},
    ),
    HTTP: (
        {
            ATTEMPT: ("\nauthorization:", "\nproxy-authorization:"),
            ACCESS: (*_ACCESS_FILES, "%2fetc%2fpasswd"),
            HOT: ("/../../", "%2e%2e", "/bin/sh", "/bin/cat", "cmd.exe"),
        },
        {
            NO: _each("\nhttp/1.0 {}", "401", "407") + _each("\nhttp/1.1 {}", "401", "407"),
            ACCEPTED: tuple(
                f"\nhttp/1.{minor} {status}"
                for minor in "01"
                for status in ("2", "3", "400", "403", "404", "405", "41", "42", "5")
            ),
        },
    ),
}


class Automaton(NamedTuple):
    """Aho and Corasick's, with every failure link already followed."""

    dialects: Array  # by server port
    letters: Array  # by byte
    moves: Array  # by state and letter
    events: Array  # by state
    starts: Array  # by dialect and speaker: 0 the client, 1 the server


@cache
def build_automaton() -> Automaton:
    texts = [text for pair in PHRASES.values() for said in pair for some in said.values() for text in some]
    alphabet = {character: number for number, character in enumerate(sorted(set("".join(texts))), 1)}
    folded = bytes(range(256)).lower().replace(b"\r", b"\n").replace(b"\0", b"\n")
    letters = np.array([alphabet.get(chr(byte), 0) for byte in folded], np.uint8)
    moves = np.zeros((len("".join(texts)) + 2 * len(PHRASES), len(alphabet) + 1), np.int16)
    dialects, starts = np.zeros(1 << 16, np.int8), np.zeros((len(PHRASES) + 1, 2), np.int16)
    events: list[int] = []
    for dialect, pair in PHRASES.items():
        dialects[list(PORTS[dialect])] = dialect
        for speaker, phrases in enumerate(pair):
            root = _add_phrases(phrases, alphabet, moves, events)
            starts[dialect, speaker] = moves[root, alphabet["\n"]]
    return Automaton(dialects, letters, moves[: len(events)], np.array(events, np.int32), starts)


def _add_phrases(phrases: Phrases, alphabet: dict[str, int], moves: Array, events: list[int]) -> int:
    root = len(events)
    events.append(0)
    children: dict[int, dict[int, int]] = {root: {}}
    for event, texts in phrases.items():
        for text in texts:
            state = root
            for character in text:
                state = children[state].setdefault(alphabet[character], len(events))
                if state == len(events):
                    events.append(0)
                    children[state] = {}
            events[state] |= event
    moves[root] = root
    waiting = deque([(root, root)])
    while waiting:
        state, fallback = waiting.popleft()
        moves[state] = moves[fallback]
        events[state] |= events[fallback]
        for letter, child in children[state].items():
            waiting.append((child, moves.item(state, letter)))
            moves[state, letter] = child
    return root
