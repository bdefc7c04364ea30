"""Turn the image files of a lab into stores, with the values unchanged and the axes named."""

from sweep.store.importing.importer import Imported, import_images
from sweep.store.importing.request import Request

__all__ = ["Imported", "Request", "import_images"]
