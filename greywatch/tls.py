"""TLS contexts for the service and its sensors, with errors that name the option at fault."""

import ssl
from pathlib import Path

from greywatch.errors import GreywatchError


def client_context(ca: Path | None, cert: Path | None, key: Path | None) -> ssl.SSLContext:
    """Trusts `ca` alone, or without one the system's authorities."""
    context = _trusting(ssl.Purpose.SERVER_AUTH, ca, "--tls-ca")
    if cert:
        _identify(context, cert, key)
    return context


def server_context(client_ca: Path | None, cert: Path, key: Path | None) -> ssl.SSLContext:
    context = _trusting(ssl.Purpose.CLIENT_AUTH, client_ca, "--tls-client-ca")
    if client_ca:
        context.verify_mode = ssl.CERT_REQUIRED
    _identify(context, cert, key)
    return context


def _trusting(purpose: ssl.Purpose, ca: Path | None, option: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(purpose, cafile=ca)
    except ssl.SSLError:
        raise GreywatchError(f"{option} {ca} holds no PEM certificate") from None
    except OSError as error:
        raise GreywatchError(f"cannot read {option} {ca}: {error.strerror}") from None


def _identify(context: ssl.SSLContext, cert: Path, key: Path | None) -> None:
    def refuse_passphrase() -> str:  # OpenSSL would otherwise wait for one at the terminal
        raise GreywatchError(f"the key in {key or cert} has a passphrase; remove it with `openssl pkey`")

    given = f"--tls-cert {cert}" + (f" with --tls-key {key}" if key else "")
    try:
        context.load_cert_chain(cert, key, refuse_passphrase)
    except ssl.SSLError:
        raise GreywatchError(f"{given} is not a PEM certificate and its own private key") from None
    except OSError as error:
        raise GreywatchError(f"cannot read {given}: {error.strerror}") from None
