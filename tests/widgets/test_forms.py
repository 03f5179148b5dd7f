"""Every installed plugin's form, in both toolkits."""

import enum
from dataclasses import dataclass, field
from typing import Literal

import pytest

import paretope as pt
from paretope.errors import InputError, PluginError
from paretope.plugins import Characterizer, ObsColumn
from paretope_widgets import forms

OFFERS = [pytest.param(o, id=f"{o.kind}-{o.name}") for o in pt.plugins.offers()]


class Side(enum.Enum):
    LEFT = "left"
    RIGHT = "right"


@dataclass(frozen=True)
class Odd(Characterizer):
    """Has a parameter of each awkward kind."""

    contract = 1
    column: ObsColumn | None = None
    tiny: float = 1e-12
    huge: int = 10**9
    nothing: float | None = None
    maybe: bool | None = None
    side: Side = Side.RIGHT
    order: Literal[1, 2] = 2
    span: tuple[float, float] = (0.1, 0.9)
    made: list[int] = field(default_factory=lambda: [3])

    def characterize(self, subject, context):
        raise NotImplementedError


@pytest.fixture(params=["jupyter", "napari"])
def toolkit(request):
    pytest.importorskip({"jupyter": "ipympl", "napari": "napari"}[request.param])
    if request.param == "napari":
        request.getfixturevalue("application")
    return pytest.importorskip(f"paretope_widgets.{request.param}.form")


def assert_defaults_survive(toolkit, cls, fields):
    form = toolkit.Form(fields)
    assert form.values == {}
    required = cls.schema().get("required", ())
    given = cls.example_parameters(pt.testing.planted())
    given = {name: given[name] for name in required}
    shown = {
        each.name: each.parse(form.held[each.name])
        if each.control == "text"
        else form.held[each.name]
        for each in fields
        if "default" in cls.schema()["properties"][each.name]
    }
    assert cls(**given, **shown) == cls(**given)


@pytest.mark.parametrize("offer", OFFERS)
def test_every_default_survives_every_form(toolkit, offer, fitted):
    try:
        cls = pt.plugins.load_offer(offer)
    except PluginError:
        pytest.skip("it lacks a package")
    assert_defaults_survive(
        toolkit, cls, forms.plugin_choice(offer.kind, offer.full_name, fitted).fields
    )


def test_a_third_partys_odd_parameters_survive(toolkit, register, fitted):
    register(Odd)
    assert "odd" in forms.plugin_names("characterizer")
    assert_defaults_survive(
        toolkit, Odd, forms.plugin_choice("characterizer", "odd", fitted).fields
    )


def test_a_form_keeps_what_it_holds_when_the_columns_change(toolkit, fitted):
    def fields():
        return forms.plugin_choice("characterizer", "conditions", fitted).fields

    chosen = {"condition": "condition", "covariates": ["program1", "program2"], "min_cells": 3}
    form = toolkit.Form(fields())
    for each in form.fields:
        if value := (chosen | {"sample_key": "donor"}).get(each.name):
            enter(form.controls[each.name], each, value)
    fitted.obs.insert(0, "selection", True)
    form.offer(fields())
    assert form.values == chosen | {"sample_key": "donor"}
    del fitted.obs["donor"], fitted.obs["program1"]
    form.offer(fields())
    assert form.values == chosen | {"covariates": ["program2"]}


def test_a_users_column_is_offered_whatever_its_name(fitted):
    fitted.obs["hand_dominant"] = "left"
    offered = forms.plugin_choice("characterizer", "conditions", fitted).fields[0].choices
    assert "hand_dominant" in offered and "archetypes_dominant" not in offered


def enter(control, field, value):
    value = str(value) if field.control == "text" else value
    if hasattr(control, "observe"):
        control.value = value
    elif field.control == "text":
        control.setText(value)
    elif field.control == "choice":
        control.setCurrentText(value)
    else:
        for each in value:
            control.item(field.choices.index(each)).setSelected(True)


def test_typed_text_becomes_the_declared_values(register, fitted):
    register(Odd)
    choice = forms.plugin_choice("characterizer", "odd", fitted)
    fields = {each.name: each for each in choice.fields}
    assert fields["column"].choices == (
        None,
        "program0",
        "program1",
        "program2",
        "condition",
        "donor",
    )
    held = {name: each.initial for name, each in fields.items()}
    held |= {"tiny": "1e-7", "span": "0, 2.5", "side": "left", "maybe": "false", "made": "1,2"}
    assert Odd(**choice.parameters(held)) == Odd(
        tiny=1e-7, span=(0, 2.5), side=Side.LEFT, maybe=False, made=[1, 2]
    )
    with pytest.raises(InputError, match="'huge'.*'many'"):
        Odd(**choice.parameters(held | {"huge": "many"}))
