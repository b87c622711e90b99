"""Downloads KDD Cup 1999 from the UCI KDD Archive."""

import gzip
import hashlib
import io
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import httpx

from greywatch.bundle import write_atomically
from greywatch.errors import GreywatchError, without_errno
from greywatch_training.progress import progress_bar

HOME = "https://kdd.ics.uci.edu/databases/kddcup99"

# SHA-256 of each file's decompressed content, so that a mirror may have compressed it differently.
FILES = {
    "kddcup.data_10_percent.gz": "f8c8267ebcd9c0ed1fd7d6277fe5bfff8732e9b7db8e61b873542b2a534b6f9a",
    "corrected.gz": "547dfb9c0f0dc1d9944219ec79e851191faebaeb8acbfa1cd171c418397052a4",
}
MAX_DOWNLOAD_BYTES = 32 << 20
MAX_CONTENT_BYTES = 128 << 20
TIMEOUT_SECONDS = 30


def fetch(folder: Path, home: str = HOME, files: Mapping[str, str] = FILES) -> Iterator[Path]:
    """Yields each file's path once it is there and whole. A file that already is so is not fetched again."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, checksum in files.items():
        path = folder / name
        if not path.exists() or _content_checksum(path.read_bytes()) != checksum:
            content = _download(home, name)
            if _content_checksum(content) != checksum:
                raise GreywatchError(
                    f"{name} does not match its checksum, and was not saved; try another --url"
                )
            write_atomically(path, content)
        yield path


def _download(home: str, name: str) -> bytes:
    content = bytearray()
    url, headers = f"{home.rstrip('/')}/{name}", {"Accept-Encoding": "identity"}
    try:
        with httpx.stream(
            "GET", url, headers=headers, follow_redirects=True, timeout=TIMEOUT_SECONDS
        ) as response:
            if not response.is_success:
                raise GreywatchError(
                    f"{url} cannot be downloaded: the server answered {response.status_code}"
                )
            with progress_bar(name, int(response.headers.get("Content-Length", 0)) or None) as report:
                for chunk in response.iter_raw():
                    content += chunk
                    report(len(content), "bytes")
                    if len(content) > MAX_DOWNLOAD_BYTES:
                        raise GreywatchError(f"{name} is far larger than the real file; try another --url")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise GreywatchError(f"{url} cannot be downloaded: {without_errno(error)}") from None
    return bytes(content)


def _content_checksum(compressed: bytes) -> str | None:
    try:
        with gzip.open(io.BytesIO(compressed)) as file:
            return hashlib.sha256(file.read(MAX_CONTENT_BYTES)).hexdigest()
    except OSError, EOFError, zlib.error:
        return None
