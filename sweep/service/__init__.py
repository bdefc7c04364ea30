"""One queue of studies in front of a cluster, over HTTP. Only the client is imported here."""

from sweep.service.client import Client, ServiceError

__all__ = ["Client", "ServiceError"]
