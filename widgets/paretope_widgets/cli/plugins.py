"""`paretope plugins`."""

from argparse import Namespace

from paretope import plugins
from paretope.errors import PluginError, unknown
from paretope_widgets.forms import Field


def main(options: Namespace) -> int:
    """List all plugins, or act on those with one name."""
    if options.action is None:
        _list()
        return 0
    offers = plugins.offers()
    chosen = [o for o in offers if options.name in (o.name, o.full_name)]
    if not chosen:
        raise unknown("plugin", options.name, sorted({offer.name for offer in offers}))
    if options.action == "check":
        return max(_check(offer) for offer in chosen)
    for offer in chosen:
        _show(offer)
    return 0


def _check(offer: plugins.Offer) -> int:
    from paretope.testing import check_plugin

    outcomes = check_plugin(plugins.load_offer(offer))
    print(f"{offer.name} ({offer.kind})")
    for check, outcome, reason in outcomes.itertuples(index=False):
        print(f"  {outcome:8}{check}" + (f": {reason}" if reason else ""))
    return int((outcomes["outcome"] == "failed").any())


def _list() -> None:
    rows = [("KIND", "NAME", "PROVIDER", "STATUS")]
    for offer in plugins.offers():
        try:
            status = f"ok: {plugins.load_offer(offer).summary()}"
        except PluginError as error:
            status = f"unavailable: {error}"
        rows.append((offer.kind, offer.name, offer.provider, status))
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    for row in rows:
        print(*map(str.ljust, row, widths), row[-1], sep="  ")


def _show(offer: plugins.Offer) -> None:
    cls = plugins.load_offer(offer)
    print(f"{offer.name} ({offer.kind}, from {offer.provider} {offer.version})\n  {cls.summary()}")
    if cls.supports:
        print(f"  Supports: {', '.join(cls.supports)}")
    if cls.doi:
        print(f"  Reference: doi:{cls.doi}")
    schema = cls.schema()
    for name, field in schema["properties"].items():
        values = "|".join(Field.of(name, schema).kinds)
        default = f"default {field['default']}" if "default" in field else "no default"
        print(f"  --set {offer.name}.{name}=<{values}> ({default})")
        if "description" in field:
            print(f"      {field['description']}")
