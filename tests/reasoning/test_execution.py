import pytest

from vkmn.reasoning.comparison import Column
from vkmn.reasoning.execution import CellScores, ExecutionConfig, execute_condition
from vkmn.reasoning.labels import Verdict
from vkmn.reasoning.operators import Operator

SENTENCE = "Wash by hand in warm water"


def execute_on_cell(cell, operators, *operands, yes=0.0, no=0.0, other_values=(), **options):
    """Execute a condition on `cell`, as `heading: value`, with one operator or a distribution."""
    heading, value = cell.split(": ")
    operators = operators if isinstance(operators, dict) else {operators: 1.0}
    scores = CellScores(
        relevance=0.0,
        operators=dict.fromkeys(Operator, 0.0) | operators,
        verdicts={Verdict.YES: yes, Verdict.NO: no, Verdict.UNDECIDED: 1 - yes - no},
        is_truncated=options.get("is_truncated", False),
    )
    column, is_english = Column(heading, (value, *other_values)), options.get("is_english", True)
    return execute_condition(value, column, scores, operands, is_english, ExecutionConfig())


@pytest.mark.parametrize(
    ("cell", "operator", "operands", "expected"),
    [
        ("organic: yes", Operator.TRUE, [], True),
        ("organic: yes", Operator.FALSE, [], False),
        ("organic: FALSE", Operator.TRUE, [], False),
        ("stock: 0", Operator.TRUE, [], False),
        ("stock: 0", Operator.FALSE, [], True),
        ("stock: 14", Operator.TRUE, [], True),
        ("price: 13.50", Operator.LT, ["20"], True),
        ("price: 13.50", Operator.IS_NOT, ["13.5"], False),
        ("price: 13.50", Operator.BETWEEN, ["10", "15"], True),
        ("weight: 750 g", Operator.GT, ["1 kg"], False),
        ("expiry date: 2001-03-04", Operator.PAST, [], True),
        ("expiry date: 2999-03-04", Operator.PAST, [], False),
    ],
)
def test_typed_cell_ignores_verdict(cell, operator, operands, expected):
    execution = execute_on_cell(
        cell, operator, *operands, yes=float(not expected), no=float(expected)
    )
    assert (execution.result, execution.probability) == (expected, 1)
    assert execution.description.startswith(cell.split(":")[0])


def test_operator_probabilities_are_summed_by_result():
    operators = {Operator.LT: 0.5, Operator.LE: 0.4, Operator.GT: 0.1}
    execution = execute_on_cell("price: 13.50", operators, "20")
    assert (execution.result, execution.description) == (True, "price 13.50 < 20")
    assert execution.probability == pytest.approx(0.9)
    assert execute_on_cell("price: 20", operators, "20") is None


@pytest.mark.parametrize(
    ("cell", "operator", "operands"),
    [
        ("price: 13.50", Operator.NONE, ["20"]),
        ("price: 13.50", Operator.LT, []),
        ("price: £13.50", Operator.LT, ["$20"]),
        ("weight: 750 g", Operator.LT, ["2 m"]),
        ("price: on request", Operator.LT, ["20"]),
        ("organic: n/a", Operator.TRUE, []),
        ("allergens: TBC", Operator.IS, ["nuts"]),
        ("allergens: milk, soy", Operator.IS, ["milk", "nuts"]),
    ],
)
def test_undecidable_condition_returns_none(cell, operator, operands):
    assert execute_on_cell(cell, operator, *operands, yes=1.0) is None
    assert execute_on_cell(cell, operator, *operands, no=1.0) is None


@pytest.mark.parametrize(
    ("value", "operator", "expected", "is_based_on_absence"),
    [
        ("milk, nuts", Operator.IS, True, False),
        ("milk, nuts", Operator.IS_NOT, False, False),
        ("milk", Operator.IS, False, True),
        ("milk", Operator.IS_NOT, True, True),
        ("none", Operator.IS, False, True),
    ],
)
def test_membership_requires_agreeing_verdict(value, operator, expected, is_based_on_absence):
    def execute_with_verdict(verdict):
        verdicts = {"yes": float(verdict), "no": float(not verdict)}
        return execute_on_cell(
            f"allergens: {value}", operator, "nuts", other_values=["nuts"], **verdicts
        )

    execution = execute_with_verdict(expected)
    assert (execution.result, execution.is_based_on_absence) == (expected, is_based_on_absence)
    assert execute_with_verdict(not expected) is None


@pytest.mark.parametrize("operator", [Operator.IS, Operator.IS_NOT, Operator.TRUE, Operator.FALSE])
@pytest.mark.parametrize("verdict", ["yes", "no"])
def test_hedged_cell_returns_none(operator, verdict):
    assert (
        execute_on_cell("allergens: may contain nuts", operator, "nuts", **{verdict: 1.0}) is None
    )


def test_sentence_requires_confident_verdict():
    execution = execute_on_cell(f"care: {SENTENCE}", Operator.IS, "dishwasher safe", no=0.999)
    assert (execution.result, execution.probability, execution.description) == (False, 0.999, "")
    assert execute_on_cell(f"care: {SENTENCE}", Operator.IS, "dishwasher safe", no=0.6) is None


@pytest.mark.parametrize("option", [{"is_truncated": True}, {"is_english": False}])
def test_absence_is_not_inferred_if_truncated_or_non_english(option):
    assert execute_on_cell(f"care: {SENTENCE}", Operator.IS, "bleach", no=1.0, **option) is None
    assert execute_on_cell(f"care: {SENTENCE}", Operator.IS, "washable", yes=1.0, **option).result
