"""Key the sums by metric, list the periods, and keep all background work in one table

It rewrites no decisions, but it does build the index of their keys again. It marks each experiment for a
rebuild, which the service does beside its traffic.
"""

import json
import math
import re
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

NEVER = 2**62
HOUR = 3_600_000_000
CHECKPOINT = -1
SUMS = (
    "selections, pending, n, total, awaited, credits, credit_total, credit_squares, "
    "weights, squared_weights, weighted_total, weighted_squares, "
    "tilts, tilted_total, squared_tilts, squared_tilted_total, squared_tilted_squares"
)


def upgrade() -> None:
    _add_to_experiments()  # first, since every write starts there: the rest is then free of running replicas
    _list_periods()
    _convert_sums()
    _convert_arm_stats()
    _convert_jobs()
    _convert_experiments()
    _convert_decisions()
    _convert_exports()
    _add_change_points()
    _rename_the_rest()
    _convert_json("definitions", "analysis", _convert_analysis)
    _convert_json("models", "model", _convert_model)


def _add_to_experiments() -> None:
    for name in "last_decided_at", "usual_gap", "alarm_at", "decisions_at_alarm", "updates_at_shift":
        op.add_column("experiments", sa.Column(name, sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column(
        "experiments", sa.Column("uses_context", sa.Boolean(), nullable=False, server_default=sa.false())
    )


def _list_periods() -> None:
    """A period's last decision is found by its number, which the selections before it add up to."""
    op.create_table(
        "periods",
        *_required(sa.BigInteger, "experiment started_at ended_at"),
        *_required(sa.Boolean, "merged"),
        sa.Column("dropped_offers", sa.Text()),
        *_owned("periods", "started_at"),
        sqlite_with_rowid=False,
    )
    op.execute(f"""
        INSERT INTO periods
        WITH live AS (
            SELECT experiment, s.period,
                sum(sum(selections)) OVER (PARTITION BY experiment ORDER BY s.period)
                - sum(selections) AS earlier
            FROM period_sums s JOIN experiments e ON serial = experiment AND s.edition = e.edition
            GROUP BY experiment, s.period HAVING sum(selections) > 0
        ), trimmed AS (
            SELECT experiment, max(period) AS last_period FROM period_sums WHERE edition = {CHECKPOINT}
            GROUP BY experiment
        ), bounded AS (
            -- The checkpoint was merged by itself, and a rebuild cannot split the periods that it has joined.
            SELECT experiment, period,
                lead(period) OVER (PARTITION BY experiment ORDER BY period) AS next_period,
                lead(earlier) OVER (PARTITION BY experiment ORDER BY period) AS last_number
            FROM live LEFT JOIN trimmed USING (experiment)
            WHERE last_period IS NULL OR period > last_period OR EXISTS (
                SELECT 1 FROM period_sums s WHERE s.experiment = live.experiment AND s.period = live.period
                AND edition = {CHECKPOINT} AND selections > 0
            )
        ), closed AS (
            SELECT *, (
                SELECT max(s.period) FROM period_sums s
                WHERE s.experiment = bounded.experiment AND s.period < next_period
            ) AS last_part FROM bounded WHERE next_period IS NOT NULL
        )
        SELECT experiment, period, coalesce(
            (SELECT decided_at FROM decisions d
                WHERE d.experiment = closed.experiment AND number = CAST(last_number AS bigint)),
            CASE WHEN last_part + {HOUR} < next_period THEN last_part + {HOUR} ELSE next_period - 1 END
        ), last_part > period, NULL FROM closed
    """)


def _convert_sums() -> None:
    """Format 0002 had one divergence for all of an experiment's draws, and none for each decision.

    It is shared among the cells of those draws, and entered in the checkpoint too, so that a rebuild keeps
    it.
    """
    was_drawn = f"(choices < {1 << 32} OR choices BETWEEN {1 << 35} AND {(1 << 45) - 1})"
    op.add_column("period_sums", sa.Column("awaited", sa.BigInteger(), nullable=False, server_default="0"))
    op.execute(
        f"UPDATE period_sums SET awaited = pending WHERE choices NOT BETWEEN {1 << 34} AND {(1 << 35) - 1}"
    )
    op.add_column("period_sums", sa.Column("credit_squares", sa.Double(), nullable=False, server_default="0"))
    op.execute("""
        UPDATE period_sums SET credit_squares = CASE
            WHEN weights > 0 THEN credits * weighted_squares / weights
            ELSE credit_total * credit_total / credits END WHERE credits > 0
    """)
    op.execute(f"""
        CREATE TABLE polyarm_moving AS
        SELECT experiment, s.edition, s.period, choices, arm, {SUMS}, divergence,
            CASE WHEN s.edition = e.edition AND {was_drawn} THEN selections ELSE 0 END AS draws
        FROM period_sums s JOIN experiments e ON serial = experiment
        WHERE s.edition IN (e.edition, {CHECKPOINT})
    """)
    op.drop_table("period_sums")
    op.create_table(
        "period_sums",
        *_required(sa.BigInteger, "experiment generation"),
        *_required(sa.Integer, "metric"),
        *_required(sa.BigInteger, "period offer"),
        *_required(sa.Integer, "arm"),
        *_required(sa.BigInteger, "selections pending rewards"),
        *_required(sa.Double, "reward_total"),
        *_required(sa.BigInteger, "awaited credits"),
        *_required(
            sa.Double, "credit_total credit_squares weights squared_weights weighted_total weighted_squares"
        ),
        *_required(sa.Double, "gain_weights gain_total squared_gain_weights squared_gain_total"),
        *_required(sa.Double, "squared_gain_squares divergence"),
        *_required(sa.BigInteger, "predictions"),
        *_required(sa.Double, "predicted_total"),
        sa.PrimaryKeyConstraint(
            "experiment", "generation", "metric", "period", "offer", "arm", name=op.f("pk_period_sums")
        ),
        sqlite_with_rowid=False,
    )
    op.execute(f"""
        INSERT INTO period_sums
        SELECT experiment, edition, 0, period, choices, arm, {SUMS},
            CASE WHEN draws > 0 THEN divergence * draws / sum(draws) OVER (PARTITION BY experiment)
            ELSE 0 END, 0, 0
        FROM polyarm_moving
    """)
    op.execute(f"""
        INSERT INTO period_sums
        SELECT experiment, {CHECKPOINT}, 0, period, offer, arm, {re.sub("[a-z_]+", "0", SUMS)},
            divergence, 0, 0
        FROM period_sums WHERE divergence <> 0
        ON CONFLICT (experiment, generation, metric, period, offer, arm)
        DO UPDATE SET divergence = excluded.divergence
    """)
    op.drop_table("polyarm_moving")


def _convert_arm_stats() -> None:
    """Until the rebuild has counted each arm's delays, each has one: the mean delay of all."""
    live = "(SELECT edition FROM experiments WHERE serial = experiment)"
    op.execute(f"DELETE FROM arm_stats WHERE edition NOT IN ({live}, {CHECKPOINT})")
    op.add_column("arm_stats", sa.Column("delays", sa.BigInteger(), nullable=False, server_default="0"))
    for name in "learns_since", "log_delays", "squared_log_delays":
        op.add_column("arm_stats", sa.Column(name, sa.Double(), nullable=False, server_default="0"))
    connection = op.get_bind()
    totals = sa.text("SELECT serial, edition, rewards, total_delay FROM experiments WHERE total_delay > 0")
    change = sa.text(
        "UPDATE arm_stats SET delays = 1, log_delays = :mean, squared_log_delays = :square "
        "WHERE experiment = :serial AND edition = :edition"
    )
    for serial, edition, rewards, total in connection.execute(totals).all():
        mean = math.log1p(total / rewards)
        connection.execute(change, {"serial": serial, "edition": edition, "mean": mean, "square": mean**2})
    _rename(
        "arm_stats", edition="generation", waiting="awaited", delay="assumed_delay", offered="last_offered"
    )


def _convert_jobs() -> None:
    """Each job that an experiment may need is due at once, and then finds its own schedule."""
    op.create_table(
        "jobs",
        *_required(sa.BigInteger, "experiment"),
        *_required(sa.Text, "job"),
        *_required(
            sa.BigInteger, "at at_decision_count at_update_count at_if_updated updates_seen released_at"
        ),
        sa.Column("note", sa.Text()),
        sa.Column("lease", sa.BigInteger()),
        sa.Column("leased_until", sa.BigInteger()),
        sa.PrimaryKeyConstraint("experiment", "job", name=op.f("pk_jobs")),
        sqlite_with_rowid=False,
    )
    at_once = f"0, {NEVER}, {NEVER}, {NEVER}, 0, 0"
    op.execute(f"""
        INSERT INTO jobs
        SELECT experiment, CASE job WHEN 'trim' THEN 'retain' ELSE job END, {at_once}, note, NULL, NULL
        FROM alarms
    """)
    for job in "close_windows", "rebuild", "merge", "analyse":
        op.execute(f"INSERT INTO jobs SELECT serial, '{job}', {at_once}, NULL, NULL, NULL FROM experiments")
    op.drop_table("alarms")
    op.drop_column("definitions", "leased_until")


def _convert_experiments() -> None:
    op.execute("""
        UPDATE experiments SET
            version = version + 1,
            uses_context = fitted IS NOT NULL,
            fitted = nullif(fitted, 0),
            last_decided_at = coalesce(
                (SELECT decided_at FROM decisions
                    WHERE experiment = serial AND number = experiments.decisions),
                period
            )
    """)
    connection, changes = op.get_bind(), []
    stored = sa.text("SELECT serial, decisions, edition, period_choices, recount FROM experiments")
    for serial, decisions, edition, choices, recount in connection.execute(stored).all():
        offers = " ".join(str(int(code, 16)) for code in re.findall("[0-9a-f]+", choices))
        rebuild = json.dumps({"generation": edition + 1, "live_is_wrong": recount is not None})
        changes.append({"serial": serial, "offers": offers, "rebuild": rebuild if decisions else None})
    if changes:
        change = "UPDATE experiments SET period_choices = :offers, recount = :rebuild WHERE serial = :serial"
        connection.execute(sa.text(change), changes)
    for name in "closes_at", "analyse_at", "total_delay", "divergence":
        op.drop_column("experiments", name)
    _rename("experiments", rewards="rewarded", period_end="period_full_at", period_choices="period_offers")
    _rename("experiments", edition="generation", recount="rebuild", fitted="model_stamp")


def _convert_decisions() -> None:
    _rename("decisions", choices="offer")
    for name in "divergence", "predicted":
        op.add_column("decisions", sa.Column(name, sa.Double()))
    op.add_column("decisions", sa.Column("first_rewarded_at", sa.BigInteger()))
    op.drop_index("ix_decisions_key", "decisions")
    has_key = sa.text("key IS NOT NULL")
    op.create_index(
        "ix_decisions_key", "decisions", ["key", "experiment"], sqlite_where=has_key, postgresql_where=has_key
    )


def _convert_exports() -> None:
    """No export outlives the replica that serves it, and those of the older version can read no further."""
    op.drop_table("holds")
    op.create_table(
        "exports",
        *_required(sa.BigInteger, "experiment token read_through expires_at"),
        *_owned("exports", "token"),
    )


def _add_change_points() -> None:
    op.add_column("arms", sa.Column("change", sa.Text()))
    op.create_table(
        "change_points",
        *_required(sa.BigInteger, "experiment found_at"),
        *_required(sa.Integer, "arm"),
        *_required(sa.Text, "change"),
        *_owned("change_points", "found_at"),
    )


def _rename_the_rest() -> None:
    _rename("experiments", changes="updates")
    _rename("definitions", erased_change="erased_feed_position", searched="search_text")
    _rename("decisions", credit="credited_events", change="feed_position")


def _convert_analysis(analysis: dict[str, Any]) -> dict[str, Any]:
    adjustments = {
        arm: _renamed(each, known="analysed_weight", past_level="past_baseline", level="current_baseline")
        for arm, each in analysis.pop("corrections").items()
    }
    return analysis | {"adjustments": adjustments}


def _convert_model(model: dict[str, Any]) -> dict[str, Any]:
    model = _renamed(model, mean="reward_mean", deviation="reward_deviation", doubts="variances")
    model = _renamed(model, visitors="context_encoder", features="arm_encoder", memory="warm_start")
    start = _renamed(model["warm_start"], finer="interactions", noise="noise_variance")
    scales = {
        re.sub("^ones(?= )|(?<= )ones$", "intercept", name): each for name, each in start["scales"].items()
    }
    return model | {"warm_start": start | {"scales": scales}}


def _convert_json(table: str, column: str, convert: Any) -> None:
    """Values are converted one at a time, since each may be large."""
    connection = op.get_bind()
    read = sa.text(f"SELECT {column} FROM {table} WHERE experiment = :serial")
    write = sa.text(f"UPDATE {table} SET {column} = :text WHERE experiment = :serial")
    stored = sa.text(f"SELECT experiment FROM {table} WHERE {column} IS NOT NULL")
    for serial in connection.execute(stored).scalars().all():
        converted = convert(json.loads(connection.execute(read, {"serial": serial}).scalar_one()))
        connection.execute(write, {"serial": serial, "text": json.dumps(converted, separators=(",", ":"))})


def _renamed(values: dict[str, Any], **new_names: str) -> dict[str, Any]:
    return {new_names.get(name, name): value for name, value in values.items()}


def _rename(table: str, **new_names: str) -> None:
    for old, new in new_names.items():
        op.execute(f"ALTER TABLE {table} RENAME COLUMN {old} TO {new}")


def _required(kind: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind(), nullable=False) for name in names.split()]


def _owned(table: str, key: str) -> list[sa.Constraint]:
    """The constraints of a table whose rows go with their experiment."""
    return [
        sa.ForeignKeyConstraint(
            ["experiment"], ["experiments.serial"], name=op.f(f"fk_{table}_experiment"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("experiment", key, name=op.f(f"pk_{table}")),
    ]
