"""Follows a login dialogue through the phrases heard in it, and counts what KDD99 counts."""

import numpy as np

from greywatch.jit import Array, Row, inline
from greywatch.machine import be16, be32, u8
from greywatch_sensor.content import phrases
from greywatch_sensor.content.phrases import HTTP, IMAP, NONE, POP3, RLOGIN, SMTP, TELNET, Automaton
from greywatch_sensor.packets import MAX_COUNT

CLIENT, SERVER = 0, 1

_STREAM = np.dtype([("expected", np.uint32), ("state", np.int16), ("heard", np.bool_)], align=True)
DIALOGUE = np.dtype(
    [
        ("client", _STREAM),
        ("server", _STREAM),
        ("dialect", np.int8),
        ("lines", np.int8),  # from an rlogin client, as far as its user name
        ("root_name", np.bool_),
        ("guest_name", np.bool_),
        ("attempt", np.bool_),
        ("aside", np.bool_),
        ("naming", np.bool_),  # the line being typed is a user name
        ("secret", np.bool_),  # the line being typed is a password
        ("typing", np.bool_),  # a line is unfinished, so what the server sends is its echo
        ("as_root", np.bool_),
        ("as_user", np.bool_),  # at a user's prompt, and has not asked for more since
        ("ran_as_user", np.bool_),  # and a command was seen since, so no `su` went by unseen
        ("accept_size", np.uint8),  # see `ssh`
    ],
    align=True,
)

_TLS_RECORDS = (0x1603, 0x1703)
_HTTP_METHODS = tuple(
    int.from_bytes(method)
    for method in (b"GET ", b"POST", b"HEAD", b"PUT ", b"DELE", b"OPTI", b"PATC", b"CONN")
)
_HTTP_REQUEST_REACH, _HTTP_STATUS_REACH, _SMTP_COMMAND_REACH = 2048, 12, 128
_TELNET_COMMAND, _TELNET_OPTIONS_BEGIN, _TELNET_OPTIONS_END = 255, 250, 240
_RLOGIN_NAME_LINE = 2  # the client opens with NUL, its local user, NUL, the remote user, NUL
_MAX_SU = 2


@inline
def listen(automaton: Automaton, dialogue: Row, counts: Row, speaker: int, packet: Row, data: Array) -> None:
    """Read one TCP segment, less what an earlier one already held."""
    stream = dialogue.server if speaker == SERVER else dialogue.client
    ahead = np.int64(np.int32(packet.sequence - stream.expected))
    repeated = max(-ahead, 0) if stream.heard else 0
    if repeated >= packet.payload:
        return
    text = data[packet.payload_at + repeated : packet.payload_at + packet.payload_captured]
    if len(text) >= 2 and be16(text, 0) in _TLS_RECORDS and not _is_shell(dialogue):
        dialogue.dialect = NONE
        return
    if ahead > 0 or not stream.heard:
        stream.state = automaton.starts[dialogue.dialect, speaker]
    stream.heard, stream.expected = True, packet.sequence + packet.payload
    text = text[: _reach(dialogue.dialect, speaker, text)]
    last_events = _scan(automaton, dialogue, counts, speaker, stream, text)
    if len(text) < packet.payload - repeated:
        stream.state = automaton.starts[dialogue.dialect, speaker]
    elif speaker == SERVER and _is_shell(dialogue) and not dialogue.typing:
        _hear_prompt(automaton, dialogue, counts, last_events)
    if counts.logged_in and dialogue.dialect in (POP3, IMAP):
        dialogue.dialect = NONE  # the rest is people's mail


@inline
def _is_shell(dialogue: Row) -> bool:
    return dialogue.dialect in (TELNET, RLOGIN)


@inline
def _reach(dialect: int, speaker: int, text: Array) -> int:
    """How far into a segment to read. Message bodies are passed over: they may quote anything."""
    if dialect == HTTP:
        if speaker == SERVER:
            return _HTTP_STATUS_REACH
        return _HTTP_REQUEST_REACH if len(text) >= 4 and be32(text, 0) in _HTTP_METHODS else 0
    return _SMTP_COMMAND_REACH if dialect == SMTP and speaker == CLIENT else len(text)


@inline
def _scan(automaton: Automaton, dialogue: Row, counts: Row, speaker: int, stream: Row, text: Array) -> int:
    """Gives the events that the last byte completed."""
    state, events, at = stream.state + 0, 0, 0
    is_telnet, is_typed = dialogue.dialect == TELNET, speaker == CLIENT and _is_shell(dialogue)
    while at < len(text):
        byte = u8(text, at)
        if is_telnet and byte == _TELNET_COMMAND:
            at = _after_telnet_command(text, at)
            continue
        at += 1
        state = automaton.moves[np.uint64(state), automaton.letters[np.uint64(byte)]]
        events = automaton.events[np.uint64(state)]
        if is_typed:
            events = _hear_keys(dialogue, counts, events)
        if events:
            _hear_login(dialogue, counts, events)
            _count_acts(dialogue, counts, events)
    stream.state = state
    return events


@inline
def _after_telnet_command(text: Array, at: int) -> int:
    command = u8(text, at + 1) if at + 1 < len(text) else 0
    if command != _TELNET_OPTIONS_BEGIN:
        return at + (3 if _TELNET_OPTIONS_BEGIN < command < _TELNET_COMMAND else 2)
    while at < len(text) and u8(text, at) != _TELNET_OPTIONS_END:
        at += 1
    return at + 1


@inline
def _hear_keys(dialogue: Row, counts: Row, events: int) -> int:
    """Keep the events that fit what is being typed: a user name, a password or a command."""
    names = phrases.ROOT_NAME | phrases.GUEST_NAME
    is_command = counts.logged_in != 0 and not dialogue.secret and not dialogue.naming
    kept = events & (names if dialogue.naming else ~names if is_command else 0)
    if not events & phrases.LINE_END:
        dialogue.typing = True
        return kept
    if dialogue.typing:
        if is_command and dialogue.as_root:
            counts.num_root = _more(counts.num_root)
        dialogue.ran_as_user = dialogue.as_user
        dialogue.typing = dialogue.naming = dialogue.secret = False
    if dialogue.dialect == RLOGIN and dialogue.lines <= _RLOGIN_NAME_LINE:
        dialogue.lines += 1
        dialogue.naming = dialogue.lines == _RLOGIN_NAME_LINE
    return kept


@inline
def _hear_prompt(automaton: Automaton, dialogue: Row, counts: Row, events: int) -> None:
    if events & phrases.NAME_PROMPT:
        dialogue.naming, dialogue.root_name, dialogue.guest_name = True, False, False
        dialogue.client.state = automaton.starts[dialogue.dialect, CLIENT]
    elif events & phrases.PASSWORD_PROMPT:
        dialogue.secret, dialogue.as_user, dialogue.ran_as_user = True, False, False
    elif events & (phrases.PROMPT | phrases.ROOT_PROMPT):
        _log_in(dialogue, counts)
        dialogue.naming = dialogue.secret = False
        dialogue.as_root = events & phrases.ROOT_PROMPT != 0
        if dialogue.as_root:
            _become_root(dialogue, counts)
        dialogue.as_user, dialogue.ran_as_user = events & phrases.USER_PROMPT != 0, False


@inline
def _become_root(dialogue: Row, counts: Row) -> None:
    counts.root_shell = 1
    counts.escalations |= dialogue.as_user and dialogue.ran_as_user


@inline
def _hear_login(dialogue: Row, counts: Row, events: int) -> None:
    if events & phrases.NEW_NAME:
        dialogue.root_name = dialogue.guest_name = False
    dialogue.root_name |= events & phrases.ROOT_NAME != 0
    dialogue.guest_name |= events & phrases.GUEST_NAME != 0
    dialogue.attempt |= events & phrases.ATTEMPT != 0
    if events & (phrases.ASIDE | phrases.LINE_END):
        dialogue.aside = events & phrases.ASIDE != 0
    awaited = dialogue.attempt and not dialogue.aside
    if events & phrases.ACCEPTED or (awaited and events & phrases.YES):
        _log_in(dialogue, counts)
        dialogue.as_user = False  # perhaps on another host, as another user
    elif events & phrases.REFUSED or (awaited and events & phrases.NO):
        dialogue.attempt = False
        if not (counts.logged_in and _is_shell(dialogue)):  # then it is some program's output
            counts.num_failed_logins = _more(counts.num_failed_logins)


@inline
def _log_in(dialogue: Row, counts: Row) -> None:
    dialogue.attempt = False
    counts.logged_in = 1
    counts.is_host_login |= dialogue.root_name
    counts.is_guest_login |= dialogue.guest_name


@inline
def _count_acts(dialogue: Row, counts: Row, events: int) -> None:
    if events & (phrases.HOT | phrases.ACCESS):
        counts.hot = _more(counts.hot)
    if events & phrases.ACCESS:
        counts.num_access_files = _more(counts.num_access_files)
    if events & phrases.CREATION:
        counts.num_file_creations = _more(counts.num_file_creations)
    if events & phrases.SHELL:
        counts.num_shells = _more(counts.num_shells)
    if events & phrases.SU:
        counts.su_attempted = min(counts.su_attempted + 1, _MAX_SU)
        dialogue.as_user = False
    if events & phrases.COMPROMISE and counts.logged_in:
        counts.num_compromised = _more(counts.num_compromised)
    if events & phrases.ROOT_ID:
        _become_root(dialogue, counts)


@inline
def _more(count: int) -> int:
    return min(count + 1, MAX_COUNT)
