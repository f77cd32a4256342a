"""How local paths and fsspec URLs are spelled. Every character of a name is literal."""

import hashlib
import os
import posixpath
import re
from collections.abc import Iterator
from urllib.parse import parse_qsl, unquote

from fabc_dask.errors import scrub

Location = str | os.PathLike[str]

ARCHIVES = ("zip://", "tar://")
S3 = ("s3://", "s3a://")
WEB = ("http://", "https://")

_URL = re.compile(r"((?:\w+::)*)([A-Za-z][\w+]+://)(.*)", re.DOTALL)
# The parameters with which Amazon, Google, Alibaba, Azure and web applications sign an address.
_SIGNATURE = re.compile(
    r"x-(amz|goog|oss)-.*|response-.*|.*access(key)?id|key-pair-id|policy|sig(nature)?|hmac|exp(ires|iry)?"
    r"|(access|auth|security)[-_]?token|api[-_]?key|password"
)
_AZURE_SIGNATURE = re.compile(r"s([veptrsi]|rt|pr|ip|dd|es|k[a-z]+)|rsc[cdelt]")
_TOKEN = re.compile(r"token|auth|jwt")


def is_remote(url: str) -> bool:
    return "://" in url and _URL.match(url) is not None


def split(url: str) -> tuple[str, str, str]:
    """Split a URL into its protocols, its path, and a tail: "?" and a query, or "::" and an archive."""
    match = _URL.match(url)
    assert match
    caches, protocol, path = match.groups()
    cut = path.find("?") if protocol in WEB else path.rfind("::") if protocol in ARCHIVES else -1
    return (caches + protocol, path, "") if cut < 0 else (caches + protocol, path[:cut], path[cut:])


def absolute(location: Location) -> str:
    """Return the form that means the same in any working directory: an absolute path, or a URL."""
    url = re.sub(r"^file://(/(?=[A-Za-z]:))?", "", os.fspath(location))
    if not is_remote(url):
        url = url if os.path.lexists(url) else os.path.expanduser(url)
        if climb := re.match(r".*[\\/]\.\.(?![^\\/])", url):  # ".." after a link is not the folder above
            url = os.path.realpath(climb[0]) + url[climb.end() :]
        return os.path.abspath(url)
    head, path, tail = split(url)
    if tail.startswith("?"):
        return url
    return head + path.rstrip("/") + (tail and "::" + absolute(tail[2:]))


def join(folder: str, relative: str) -> str:
    """Return the URL of a path inside a folder, whose names are divided by "/" on every system."""
    if not is_remote(folder):
        return os.path.join(folder, relative.replace("/", os.sep))
    head, path, tail = split(folder)
    return f"{head}{path}/{relative}{tail}" if path else head + relative + tail


def parent(url: str) -> str:
    if not is_remote(url):
        return os.path.dirname(url)
    head, path, tail = split(url)
    return head + path.rpartition("/")[0] + ("" if tail.startswith("?") else tail)


def ancestry(url: str) -> Iterator[str]:
    """Yield `url` and each folder above it."""
    yield url
    while (above := parent(url)) != url:
        yield (url := above)


def parts(url: str) -> list[str]:
    """Return the names along an absolute path or URL."""
    if not is_remote(url):
        return [part for part in os.path.normpath(url).split(os.sep) if part]
    _, path, tail = split(printable(url))
    return [*(parts(tail[2:]) if tail else ()), *filter(None, path.split("/"))]


def base_name(url: str) -> str:
    return "".join(parts(url)[-1:])


def printable(url: str) -> str:
    """Return a name fit for a table or a message: valid Unicode, with no password or query."""
    if "://" in url:
        url = scrub(re.sub(r"(https?://[^?]*)\?.*", r"\1", url, flags=re.DOTALL))
    return url if url.isascii() else url.encode(errors="surrogateescape").decode(errors="backslashreplace")


def identity(location: Location) -> str:
    """Return one printable spelling for a file or folder, however it was reached."""
    url = absolute(location)
    if not is_remote(url):
        return printable(os.path.realpath(url))
    head, path, tail = split(url)
    protocol = head.rpartition("::")[2].replace("s3a://", "s3://")
    if protocol in WEB:
        host, slash, path = path.partition("/")
        host = host.lower().removesuffix(":80" if protocol == "http://" else ":443")
        return printable(protocol + host + unquote(slash and posixpath.normpath(slash + path))) + query_mark(
            url
        )
    return printable(protocol + path) + (tail and "::" + identity(tail[2:]))


def query_mark(url: str) -> str:
    """Return "#" and a hash of what a web address's query asks for, if it holds more than a signature."""
    if "?" not in url or not is_remote(url) or not split(url)[2].startswith("?"):
        return ""
    address, _, query = url.partition("?")
    pairs = sorted((name.lower(), value) for name, value in parse_qsl(query, keep_blank_values=True))
    signatures = [_SIGNATURE, _AZURE_SIGNATURE] if {"sig", "sv"} <= dict(pairs).keys() else [_SIGNATURE]
    pairs = [pair for pair in pairs if not any(pattern.fullmatch(pair[0]) for pattern in signatures)]
    asked = [pair for pair in pairs if not _TOKEN.fullmatch(pair[0])]
    if not asked and not re.search(r"\.(?!php|aspx?|cgi|jsp)\w+$", base_name(address)):
        asked = pairs  # in download?token=abc, only the token can say which file is meant
    return "#" + hashlib.sha256(ascii(asked).encode()).hexdigest()[:16] if asked else ""
