"""Removes credentials from URLs. Only the parts that are listed here as safe are shown; the rest becomes ``***``."""

import logging
import os
import re
from collections.abc import Iterable

_MASK = "***"

# In other schemes, such as those of notification services, the host name itself may be a token.
_SAFE_SCHEMES = "file|ftps?|gs|https?|mms[ht]?|mqtts?|rtmps?|rtp|rtsps?|s3|sftp|smb|srt|tcp|tls|udp|wss?"
_SAFE_HOST = re.compile(r"(?:[\w.-]*|\[[0-9a-fA-F:.]+\])(?::\d{1,5})?")
_SAFE_SEGMENT = re.compile(r"[\w.~%+ ()-]*")
_SAFE_FIELD = re.compile(
    r"(?:action|cam|camera|ch|channel|chn|fps|monitor|profile|resolution|src|stream|subtype)=[\w.-]{0,15}", re.I
)
# A UUID, or a long run of letters and digits that is not a word or a number.
_ACCESS_TOKEN = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}|\b(?![A-Z]?[a-z]+\b|\d+(?:T\d+Z?)?\b)[^\W_]{16,}")
# A plain segment looks safe, except after one of these, as in /user/admin/password/secret.
_CREDENTIAL_KEY = re.compile(r"(?:\w*[_-])?(?:pass(?:w(?:or)?d)?|pwd|token|(?:api)?key|secret|auth)", re.IGNORECASE)

# pathlib reduces "://" to ":/", or to ":\" on Windows.
_PREFIX = rf"(?<![a-z0-9+.-])(?:(?:{_SAFE_SCHEMES}):[/\\]{{1,2}}|[a-z][a-z0-9+.-]{{1,30}}:(?://|[/\\](?=\S*@)))"
_URL = re.compile(rf"(?P<prefix>{_PREFIX})(?P<authority>[^/\\?#]*)(?P<resource>.*)", re.IGNORECASE | re.DOTALL)
# A colon that no port number follows starts a password, which may contain spaces.
_URL_IN_TEXT = re.compile(
    rf"""{_PREFIX}(?:[^\s/:\[]*:(?!\d*(?:[/\\?#]|[.,:]?\s))[^\n@]*@)?\S*?(?=[.,:;)\]'"]*(?:\s|$))""", re.IGNORECASE
)
_LOGIN_WITHOUT_SCHEME = re.compile(r"(?<![\w.-])([\w.-]{2,}):(?![/\\])\S+@(?=[\w\[])")


def redact_url(source: str | os.PathLike[str]) -> str:
    """Return a URL without its credentials. The path of a local file is returned unchanged.

    Examples
    --------
    >>> redact_url("rtsp://admin:p@ssword@camera/live?channel=1&password=secret")
    'rtsp://admin:***@camera/live?channel=1&***'
    >>> redact_url("http://camera/user/admin/password/hunter2/live")
    'http://camera/user/admin/password/***/live'
    """
    name = os.fspath(source)
    if os.path.lexists(name):
        return name
    url = _URL.search(name)
    leading_text = _LOGIN_WITHOUT_SCHEME.sub(rf"\1:{_MASK}@", name[: url.start()] if url else name)
    return leading_text + _redact_components(*url.groups()) if url else leading_text


def redact_text(text: str, known_urls: Iterable[str] = ()) -> str:
    """Apply `redact_url` to each URL in a message. `known_urls` are matched whole, even if they contain spaces.

    Examples
    --------
    >>> redact_text("Cannot read http:/admin:secret@camera/a.mp4: timeout.")
    'Cannot read http:/admin:***@camera/a.mp4: timeout.'
    """
    for url in known_urls:
        text = text.replace(url, redact_url(url))
    text = _URL_IN_TEXT.sub(lambda url: redact_url(url[0]), text)
    return re.sub(r"(?<!\S)\S*@\S*", lambda word: word[0] if _URL.search(word[0]) else redact_url(word[0]), text)


def get_logger(name: str) -> logging.Logger:
    """Return the named logger, with a filter that applies `redact_text` to its records."""
    logger = logging.getLogger(name)
    logger.addFilter(_redact_record)
    return logger


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact_text(record.getMessage()), ()
    if record.exc_info:
        record.exc_text = redact_text(logging.Formatter().formatException(record.exc_info))
    return True


def _redact_components(prefix: str, authority: str, resource: str) -> str:
    login, _, host = authority.rpartition("@")
    # An unescaped "/", "?" or "#" in a password ends the authority early, so then no part is known to be safe.
    is_ambiguous = "@" in resource and (":" in authority or "@" in authority)
    if is_ambiguous or not _SAFE_HOST.fullmatch(host) or not re.match(f"(?:{_SAFE_SCHEMES}):", prefix, re.IGNORECASE):
        return prefix + _MASK * bool(authority or resource)
    user, _, password = login.partition(":")
    safe_login = f"{user}:{_MASK}@" if password else f"{_MASK}@" * bool(login)  # a user name alone may be a token
    return prefix + safe_login + host + _redact_resource(resource)


def _redact_resource(resource: str) -> str:
    """Keep the plain path segments. Some cameras put fields in the path, so all that follows is treated as a query."""
    parts = re.split(r"([/\\?#])", resource)
    safe_path = ""
    for index in range(1, len(parts), 2):
        separator, segment = parts[index : index + 2]
        if separator in "?#" or not (segment == _MASK or _SAFE_SEGMENT.fullmatch(segment)):
            fields = re.split("[&;?]", "".join(parts[index + 1 :]))
            safe_fields = [field for field in fields if _SAFE_FIELD.fullmatch(field)]
            return safe_path + separator + "&".join(safe_fields + [_MASK] * (len(safe_fields) < len(fields)))
        is_secret = _ACCESS_TOKEN.search(segment.replace("_", "-")) or _CREDENTIAL_KEY.fullmatch(parts[index - 1])
        safe_path += separator + (_MASK if is_secret else segment)
    return safe_path
