"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "alert_history",
        sa.Column("sequence", Serial, nullable=False),
        sa.Column("alert_id", Id, nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=True),
        sa.Column("key_id", sa.Text(), nullable=True),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.Column("note", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("sequence"),
        sa.UniqueConstraint("alert_id", "revision", name="uq_alert_history_alert_id_alert_history_revision"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "alerts",
        sa.Column("alert_id", Id, nullable=False),
        sa.Column("user_id", Id, nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("risk", sa.Double(), nullable=False),
        sa.Column("module", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("raised_at", sa.Double(), nullable=False),
        sa.Column("resolved", sa.Boolean(), nullable=False),
        sa.Column("acknowledged_at", sa.Double(), nullable=True),
        sa.Column("assignee", sa.Text(), nullable=True),
        sa.Column("snoozed_until", sa.Double(), nullable=True),
        sa.Column("outcome", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("alert_id"),
    )
    op.create_index("ix_alerts_raised_at_alerts_alert_id", "alerts", ["raised_at", "alert_id"])
    op.create_index(
        "ix_alerts_resolved_alerts_raised_at_alerts_alert_id", "alerts", ["resolved", "raised_at", "alert_id"]
    )
    op.create_index("ix_alerts_resolved_alerts_risk_alerts_alert_id", "alerts", ["resolved", "risk", "alert_id"])
    op.create_index("ix_alerts_risk_alerts_alert_id", "alerts", ["risk", "alert_id"])
    op.create_index("ix_alerts_user_id", "alerts", ["user_id"])
    op.create_table(
        "api_keys",
        sa.Column("id", Id, nullable=False),
        sa.Column("digest", Id, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("user_id", Id, nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("revoked_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest", name="uq_api_keys_digest"),
    )
    op.create_index("ix_api_keys_revoked_at", "api_keys", ["revoked_at"])
    op.create_index("ix_api_keys_user_id", "api_keys", ["user_id"])
    op.create_table(
        "dead_letters",
        sa.Column("id", Id, nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("service", sa.Text(), nullable=False),
        sa.Column("source_topic", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("key_digest", Id, nullable=True),
        sa.Column("user_digest", Id, nullable=True),
        sa.Column("recording_digest", Id, nullable=True),
        sa.Column("replayed_at", sa.Double(), nullable=True),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_dead_letters_key_digest", "dead_letters", ["key_digest"])
    op.create_index("ix_dead_letters_received_at_dead_letters_id", "dead_letters", ["received_at", "id"])
    op.create_index("ix_dead_letters_recording_digest", "dead_letters", ["recording_digest"])
    op.create_index("ix_dead_letters_user_digest", "dead_letters", ["user_digest"])
    op.create_table(
        "deliveries",
        sa.Column("id", Id, nullable=False),
        sa.Column("destination_id", Id, nullable=False),
        sa.Column("user_id", Id, nullable=False),
        sa.Column("alert_id", Id, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("attempted_at", sa.Double(), nullable=True),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.Column("result", sa.Text(), nullable=True),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_deliveries_created_at_deliveries_id", "deliveries", ["created_at", "id"])
    op.create_index("ix_deliveries_destination_id_deliveries_due_at", "deliveries", ["destination_id", "due_at"])
    op.create_index("ix_deliveries_user_id", "deliveries", ["user_id"])
    op.create_table(
        "destinations",
        sa.Column("id", Id, nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("secret", sa.Text(), nullable=True),
        sa.Column("settings", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "diary_entries",
        sa.Column("user_id", Id, nullable=False),
        sa.Column("date", Id, nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("user_id", "date"),
    )
    op.create_table(
        "diary_predictions",
        sa.Column("user_id", Id, nullable=False),
        sa.Column("date", Id, nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("user_id", "date"),
    )
    op.create_table(
        "diary_recommendations",
        sa.Column("user_id", Id, nullable=False),
        sa.Column("date", Id, nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("user_id", "date"),
    )
    op.create_table(
        "dropout_scores",
        sa.Column("user_id", Id, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("id", Id, nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("user_id", "at", "id"),
    )
    op.create_table(
        "erasures",
        sa.Column("sequence", Serial, nullable=False),
        sa.Column("digest", Id, nullable=False),
        sa.Column("erased_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("sequence"),
        sa.UniqueConstraint("digest", name="uq_erasures_digest"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "journey_events",
        sa.Column("user_id", Id, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("id", Id, nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("user_id", "at", "id"),
    )
    op.create_table(
        "models",
        sa.Column("sequence", Serial, nullable=False),
        sa.Column("name", Id, nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("version", Id, nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("sequence"),
        sa.UniqueConstraint("name", "received_at", "version", name="uq_models_name_models_received_at_models_version"),
    )
    op.create_table(
        "psg_labels",
        sa.Column("recording_id", Id, nullable=False),
        sa.Column("epoch", sa.BigInteger(), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("recording_id", "epoch"),
    )
    op.create_table(
        "psg_scores",
        sa.Column("recording_id", Id, nullable=False),
        sa.Column("first_epoch", sa.BigInteger(), nullable=False),
        sa.Column("end_epoch", sa.BigInteger(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("final", sa.Boolean(), nullable=False),
        sa.Column("total_epochs", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("recording_id", "first_epoch", "end_epoch"),
    )
    op.create_index("ix_psg_scores_recording_id_psg_scores_revision", "psg_scores", ["recording_id", "revision"])
    op.create_table(
        "recordings",
        sa.Column("recording_id", Id, nullable=False),
        sa.Column("user_id", Id, nullable=True),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("epochs", sa.BigInteger(), nullable=True),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("recording_id"),
    )
    op.create_index("ix_recordings_received_at_recordings_recording_id", "recordings", ["received_at", "recording_id"])
    op.create_index("ix_recordings_user_id", "recordings", ["user_id"])
    op.create_table(
        "sessions",
        sa.Column("digest", Id, nullable=False),
        sa.Column("key_id", Id, nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "signal_chunks",
        sa.Column("recording_id", Id, nullable=False),
        sa.Column("first_epoch", sa.BigInteger(), nullable=False),
        sa.Column("epochs", sa.BigInteger(), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("samples", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("recording_id", "first_epoch", "epochs"),
    )
    op.create_index("ix_signal_chunks_received_at", "signal_chunks", ["received_at"])
    op.create_table(
        "unannounced_erasures", sa.Column("recording_id", Id, nullable=False), sa.PrimaryKeyConstraint("recording_id")
    )
