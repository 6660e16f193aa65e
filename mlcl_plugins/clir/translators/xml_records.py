"""The records of a large XML file, one at a time."""

from collections.abc import Collection, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, iterparse

from mlcl_plugins.files.decoding import open_bytes
from mlcl_plugins.files.errors import InputError

_MAX_DEPTH = 200  # readers recurse into a record


def xml_records(path: Path, tags: Collection[str]) -> Iterator[tuple[Element, dict[str, str]]]:
    """Each element with one of `tags`, and its attributes with those that it inherits.

    Tags lose their namespaces. An element is emptied when the next one is asked for.
    """
    inherited: list[dict[str, str]] = [{}]
    with open_bytes(path) as stream:
        try:
            for event, element in iterparse(stream, ("start", "end")):
                if event == "start":
                    inherited.append(inherited[-1] | element.attrib)
                    if len(inherited) - 1 > _MAX_DEPTH:
                        raise InputError(
                            f"{path}: its elements are nested more than {_MAX_DEPTH} deep. Close "
                            "each tag where its text ends, or export the file again."
                        )
                    continue
                element.tag, attributes = element.tag.rpartition("}")[2], inherited.pop()
                if element.tag in tags:
                    yield element, attributes
                    element.clear()
        except ParseError as error:
            raise InputError(
                f"{path}:{error.position[0]}: the XML is ill-formed ({error}). Correct it."
            ) from None
        except (LookupError, ValueError) as error:  # the encoding that the file declares
            raise InputError(f"{path}:1: {error}. Save the file as UTF-8.") from None
