"""The one error that this package raises."""


class ClusterError(Exception):
    """A cluster that is described wrongly or does not work. The message gives cause and fix."""
