"""Join a scheduler that someone else runs, and leave it running."""

import ssl
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager

from distributed import Client, Security
from distributed.versions import VersionMismatchWarning

from cluster.addresses import resolve
from cluster.description import Existing
from cluster.errors import ClusterError
from cluster.scheduler import quiet

CONNECT_S = 10


@contextmanager
def join(existing: Existing) -> Iterator[Client]:
    """Yield a client of the scheduler."""
    address = resolve(existing.address)
    with quiet(), closing(_client(address, _security(existing, address))) as client:
        yield client


def _security(existing: Existing, address: str) -> Security:
    encrypted = address.startswith(("tls://", "wss://"))
    if not existing.tls_cert:
        security = Security()
        if (
            address.startswith("tls://")
            and not security.get_tls_config_for_role("client")["ca_file"]
        ):
            raise ClusterError(
                f"{address} needs TLS credentials; give them as tls_ca_file, tls_cert and tls_key "
                'in a cluster file of kind "scheduler", or in Dask\'s own configuration'
            )
        return security
    if not encrypted:
        raise ClusterError(f"TLS credentials are given, so {address} must start with tls://")
    return Security(
        require_encryption=True,
        tls_ca_file=str(existing.tls_ca_file),
        tls_client_cert=str(existing.tls_cert),
        tls_client_key=existing.tls_key and str(existing.tls_key),
    )


def _client(address: str, security: Security) -> Client:
    try:
        with warnings.catch_warnings():
            # The caller compares the versions that matter, and refuses where Dask only warns.
            warnings.simplefilter("ignore", VersionMismatchWarning)
            return Client(address, security=security, timeout=CONNECT_S, set_as_default=False)
    except ssl.SSLError as error:
        raise ClusterError(f"the TLS credentials for {address} are not valid: {error}") from error
    except Exception as error:
        cause = error.__cause__ or error
        raise ClusterError(
            f"cannot reach a scheduler at {address} ({str(cause) or 'no answer'}); check that it "
            "runs, that this is its port and not its dashboard's, and whether it uses TLS"
        ) from error
