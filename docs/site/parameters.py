"""A Griffe extension for parameters that a docstring describes together, as in `X, y`."""

import griffe


class OwnDefaults(griffe.Extension):
    """Gives each of them its own type and default. Griffe would repeat those of the first."""

    def on_object(self, *, obj, **_):
        if obj.docstring and (obj.is_function or obj.is_class):
            for section in obj.docstring.parsed:
                if section.kind is griffe.DocstringSectionKind.parameters:
                    for own in (own for own in section.value if own.name in obj.parameters):
                        declared = obj.parameters[own.name]
                        own.annotation, own.value = declared.annotation, declared.default
