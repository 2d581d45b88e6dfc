"""S3, or any storage that speaks its protocol. The usual `AWS_*` variables give the address and the credentials."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING

from obstore.exceptions import BaseError, InvalidPathError, PermissionDeniedError
from obstore.store import S3Store

from sleepstream.errors import InputError, UnavailableError
from sleepstream.store.signal.places import OUR_FOLDER, PAGE, Listing

if TYPE_CHECKING:
    from obstore import ObjectMeta

# With none of these, the client would go and ask whatever answers at the instance metadata address.
_CREDENTIALS = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    ("AWS_METADATA_ENDPOINT",),
)
# The recorder's other events wait this long for a bucket that does not answer. By default it would be three minutes.
_PATIENCE = timedelta(seconds=10)
_DELETES_AT_ONCE = 16
_PROBE = "write-check"
_NO_VERSION = None, "null"
_VERSIONING = (
    "The signal's bucket has or had versioning, so erased signal would live on in it. "
    "Copy its files to a bucket that never had versioning, use that one, and delete this one."
)


class Bucket:
    def __init__(self, url: str) -> None:
        if not any(all(map(os.environ.get, names)) for names in _CREDENTIALS):
            raise InputError("SLEEPSTREAM_SIGNAL_URL names a bucket: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        with _reporting():
            self._store = S3Store.from_url(
                url,
                # Google's and Alibaba's storage lack it.
                disable_bulk_delete=True,
                client_options={"timeout": _PATIENCE, "allow_http": True},
                retry_config={"max_retries": 2, "retry_timeout": _PATIENCE},
            )

    def check(self) -> None:
        self._names_versions()

    def put(self, name: str, content: bytes) -> None:
        with _reporting():
            self._store.put(name, content, use_multipart=False)  # The parts of a broken upload would escape erasure.

    def get(self, name: str) -> bytes | None:
        with _reporting(), suppress(FileNotFoundError):
            return bytes(self._store.get(name).bytes())
        return None

    def delete(self, names: Sequence[str]) -> None:
        names_versions = self._names_versions()
        with _reporting(), ThreadPoolExecutor(_DELETES_AT_ONCE) as threads:
            # Versioning that was suspended still keeps the files from before.
            if not names_versions and any(threads.map(self._has_version, names)):
                raise UnavailableError(_VERSIONING)
            list(threads.map(self._delete, names))

    def listed(self, folder: str = "") -> Iterator[Listing]:
        with _reporting():
            for listing in [self._store.list(folder, chunk_size=PAGE)] if folder else self._our_listings():
                for page in listing:
                    yield [(file["path"], file["last_modified"].timestamp()) for file in page]

    def has_room(self) -> bool:
        return True

    def _our_listings(self) -> Iterable[Iterable[Sequence["ObjectMeta"]]]:
        """Someone else's key that is no valid path fails any listing that it is in, so such keys are stepped around."""
        try:
            folders = self._store.list_with_delimiter()["common_prefixes"]
        except InvalidPathError:
            # It is at the top, as `/a` and `../a` are, and those sort before all of ours.
            return [self._store.list(offset="0", chunk_size=PAGE)]
        return (self._store.list(name, chunk_size=PAGE) for name in folders if re.fullmatch(OUR_FOLDER, name))

    def _names_versions(self) -> bool:
        """Whether a new file gets a version. If that version outlives the file, the bucket is refused.

        By trying, since reading the bucket's settings takes a further permission, and differs between makers.
        """
        with _reporting():
            version = self._store.put(_PROBE, b"", use_multipart=False)["version"]
            self._delete(_PROBE)
            if version not in _NO_VERSION and self._keeps(_PROBE, str(version)):
                raise UnavailableError(_VERSIONING)
        return version not in _NO_VERSION

    def _has_version(self, name: str) -> bool:
        with suppress(FileNotFoundError):
            return self._store.head(name)["version"] not in _NO_VERSION
        return False

    def _delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._store.delete(name)

    def _keeps(self, name: str, version: str) -> bool:
        """Some makers name a version of every file, and keep none. A key that may not look has to assume the worst."""
        try:
            self._store.get(name, options={"version": version, "head": True})
        except FileNotFoundError:
            return False
        except PermissionDeniedError:
            pass
        return True


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        finding = str(error).partition("\n\nDebug source")[0]
        raise UnavailableError(f"Cannot use the signal's bucket: {finding}") from None
