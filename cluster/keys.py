"""A TLS key made for one run. Whoever reaches a task port without TLS can run code there."""

import datetime
from pathlib import Path

from distributed import Security

from cluster.tuning import KEY_FILE


def write_key(folder: Path) -> None:
    """Write a self-signed certificate and its key, for this user alone.

    Dask's own `Security.temporary` is slower to make, and invalid on a node whose clock is behind.
    """
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "observer-sweep")])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=3650))
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (folder / KEY_FILE).touch(mode=0o600)
    (folder / KEY_FILE).write_bytes(certificate.public_bytes(Encoding.PEM) + private)


def security(folder: Path) -> Security:
    """Return settings under which each process shows, and trusts only, the key in `folder`."""
    file = str(folder / KEY_FILE)
    roles = {f"tls_{role}_cert": file for role in ("client", "scheduler", "worker")}
    roles |= {f"tls_{role}_key": file for role in ("client", "scheduler", "worker")}
    return Security(require_encryption=True, tls_ca_file=file, **roles)
