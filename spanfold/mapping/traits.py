"""What is known of an emitter beyond how its records are read. Each trait is applied to every record."""

from msgspec import Struct


class Sign(Struct, frozen=True, forbid_unknown_fields=True):
    """Shows that a span had this scope, for an export that has dropped it. Any one of the rest is enough."""

    scope: str
    attributes: tuple[str, ...] = ()
    """These are the starts of names that only this emitter sets."""
    value: tuple[str, str] | None = None
    """This is an attribute that others set too, and a regular expression for how its value starts."""
    name: str | None = None
    """A span's name says less, so this regular expression is tried last."""
    bare_name: str | None = None
    """This is the same, for a span with no attributes but its error's type."""


class Traits(Struct, frozen=True, forbid_unknown_fields=True):
    user_id: tuple[str, ...] = ()
    """This and the next three are attributes that state the run's field of that name."""
    environment: tuple[str, ...] = ()
    release: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    metadata: tuple[str, ...] = ()
    """Each holds an object of the run's metadata or, if it ends in a dot, is followed by one key of it."""
    step_metadata: tuple[str, ...] = ()
    """These are the same for one step, and so count as that span's own attributes do."""

    namespaces: tuple[str, ...] = ()
    """An attribute that starts with one of these, up to a dot or a colon, is bookkeeping and no metadata."""
    own_attributes: tuple[str, ...] = ()
    """This and the next two are regular expressions for the rest of its bookkeeping."""
    own_metadata: tuple[str, ...] = ()
    own_tags: tuple[str, ...] = ()
    own_scopes: tuple[str, ...] = ()
    """The spans of a scope that starts so have nothing but bookkeeping."""
    own_version: tuple[tuple[str, str], ...] = ()
    """On a resource with one of these attributes and values, `service.version` is the tracing SDK's."""

    first_token_seconds: tuple[str, ...] = ()
    first_token_ms: tuple[str, ...] = ()
    first_token_at: tuple[str, ...] = ()
    """These attributes hold the moment itself."""
    first_token_events: tuple[str, ...] = ()

    on_purpose: tuple[str, ...] = ()
    """It raises these exceptions to pause or to hand off, and they are no failures."""
    signs: tuple[Sign, ...] = ()


NO_TRAITS = Traits()
