"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

TIME = sa.DateTime(timezone=True)
WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
REFUSAL = "the audit trail is append-only"


def upgrade() -> None:
    op.create_table(
        "audit",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("at", TIME, nullable=False),
        sa.Column("study_id", WHOLE, nullable=True),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("facts", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_audit")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_audit_study_id"), "audit", ["study_id"], unique=False)
    op.create_table(
        "heartbeats",
        sa.Column("process", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("seen_at", TIME, nullable=False),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.Column("facts", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("process", name=op.f("pk_heartbeats")),
    )
    op.create_table(
        "orders",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("accession_number", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("received_at", TIME, nullable=False),
        sa.Column("matched_at", TIME, nullable=True),
        sa.Column("placer_number", sa.Text(), nullable=False),
        sa.Column("filler_number", sa.Text(), nullable=False),
        sa.Column("procedure_code", sa.Text(), nullable=False),
        sa.Column("patient_class", sa.Text(), nullable=False),
        sa.Column("is_stat", sa.Boolean(), nullable=False),
        sa.Column("is_cancelled", sa.Boolean(), nullable=False),
        sa.Column("reported_at", TIME, nullable=True),
        sa.Column("report_is_final", sa.Boolean(), nullable=False),
        sa.Column("report_ich", sa.Boolean(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_orders")),
    )
    op.create_index(
        "ix_orders_identity", "orders", ["accession_number", "patient_id"], unique=False
    )
    op.create_index(op.f("ix_orders_patient_id"), "orders", ["patient_id"], unique=False)
    op.create_index(
        "ix_orders_unmatched",
        "orders",
        ["id"],
        unique=False,
        sqlite_where=sa.text("matched_at IS NULL"),
        postgresql_where=sa.text("matched_at IS NULL"),
    )
    op.create_table(
        "patient_merges",
        sa.Column("old_id", sa.Text(), nullable=False),
        sa.Column("new_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("old_id", name=op.f("pk_patient_merges")),
    )
    op.create_index(op.f("ix_patient_merges_new_id"), "patient_merges", ["new_id"], unique=False)
    op.create_table(
        "seen_messages",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("received_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("sha256", name=op.f("pk_seen_messages")),
    )
    op.create_index(
        op.f("ix_seen_messages_received_at"), "seen_messages", ["received_at"], unique=False
    )
    op.create_table(
        "studies",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("stamp", WHOLE, nullable=False),
        sa.Column("study_instance_uid", sa.Text(), nullable=False),
        sa.Column("accession_number", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("patient_name", sa.Text(), nullable=False),
        sa.Column("image_patient_id", sa.Text(), nullable=False),
        sa.Column("patient_conflict", sa.Boolean(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("scanner", sa.Text(), nullable=False),
        sa.Column("is_synthetic", sa.Boolean(), nullable=False),
        sa.Column("is_prior", sa.Boolean(), nullable=False),
        sa.Column("performed_at", TIME, nullable=False),
        sa.Column("received_at", TIME, nullable=False),
        sa.Column("last_image_at", TIME, nullable=False),
        sa.Column("image_count", WHOLE, nullable=False),
        sa.Column("purged_at", TIME, nullable=True),
        sa.Column("stat_by_dicom", sa.Boolean(), nullable=False),
        sa.Column("stat_by_order", sa.Boolean(), nullable=False),
        sa.Column("stat_by_hand", sa.Boolean(), nullable=False),
        sa.Column("bumped_at", TIME, nullable=True),
        sa.Column("dismissed_at", TIME, nullable=True),
        sa.Column("remind_at", TIME, nullable=True),
        sa.Column("positive_acquisitions", sa.JSON(), nullable=False),
        sa.Column("rank", WHOLE, nullable=True),
        sa.Column("claimed_by", sa.Text(), nullable=True),
        sa.Column("claim_lapses_at", TIME, nullable=True),
        sa.Column("reported_at", TIME, nullable=True),
        sa.Column("reported_by", sa.Text(), nullable=True),
        sa.Column("report_ich", sa.Boolean(), nullable=True),
        sa.Column("report_is_derived", sa.Boolean(), nullable=False),
        sa.Column("closed_at", TIME, nullable=True),
        sa.Column("overread_asked_at", TIME, nullable=True),
        sa.Column("overread_at", TIME, nullable=True),
        sa.Column("overread_ich", sa.Boolean(), nullable=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("score", sa.Double(), nullable=True),
        sa.Column("triage", sa.JSON(), nullable=True),
        sa.Column("verdict_id", WHOLE, nullable=True),
        sa.Column("seconds_to_verdict", sa.Double(), nullable=True),
        sa.Column("seconds_to_read", sa.Double(), nullable=True),
        sa.Column("previous_bleed", sa.JSON(), nullable=True),
        sa.Column("revision", WHOLE, nullable=False),
        sa.Column("due_at", TIME, nullable=True),
        sa.Column("is_urgent", sa.Boolean(), nullable=False),
        sa.Column("lease_token", sa.Text(), nullable=True),
        sa.Column("lease_lapses_at", TIME, nullable=True),
        sa.Column("attempts", WHOLE, nullable=False),
        sa.Column("held", sa.JSON(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_studies")),
        sa.UniqueConstraint("study_instance_uid", name=op.f("uq_studies_study_instance_uid")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("ix_studies_accession_number"), "studies", ["accession_number"], unique=False
    )
    op.create_index(
        "ix_studies_claimed",
        "studies",
        ["claim_lapses_at"],
        unique=False,
        sqlite_where=sa.text("claim_lapses_at IS NOT NULL"),
        postgresql_where=sa.text("claim_lapses_at IS NOT NULL"),
    )
    op.create_index(
        "ix_studies_due",
        "studies",
        ["due_at"],
        unique=False,
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index(
        "ix_studies_kept",
        "studies",
        ["last_image_at"],
        unique=False,
        sqlite_where=sa.text("purged_at IS NULL"),
        postgresql_where=sa.text("purged_at IS NULL"),
    )
    op.create_index(
        "ix_studies_outcomes",
        "studies",
        [
            "performed_at",
            "is_prior",
            "reason",
            "status",
            "scanner",
            "score",
            "bumped_at",
            "stat_by_dicom",
            "stat_by_order",
            "report_ich",
            "overread_ich",
            "seconds_to_read",
        ],
        unique=False,
    )
    op.create_index(
        "ix_studies_overread",
        "studies",
        ["overread_asked_at"],
        unique=False,
        sqlite_where=sa.text("overread_asked_at IS NOT NULL"),
        postgresql_where=sa.text("overread_asked_at IS NOT NULL"),
    )
    op.create_index(op.f("ix_studies_patient_id"), "studies", ["patient_id"], unique=False)
    op.create_index(
        "ix_studies_reading_order",
        "studies",
        ["rank", "performed_at", "id"],
        unique=False,
        sqlite_where=sa.text("rank IS NOT NULL"),
        postgresql_where=sa.text("rank IS NOT NULL"),
    )
    op.create_index(
        "ix_studies_remind",
        "studies",
        ["remind_at"],
        unique=False,
        sqlite_where=sa.text("remind_at IS NOT NULL"),
        postgresql_where=sa.text("remind_at IS NOT NULL"),
    )
    op.create_table(
        "switches",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("is_on", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_switches")),
    )
    op.create_table(
        "tallies",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", "label", name=op.f("pk_tallies")),
    )
    op.create_table(
        "tokens",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("expires_at", TIME, nullable=False),
        sa.Column("revoked_at", TIME, nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tokens")),
        sa.UniqueConstraint("sha256", name=op.f("uq_tokens_sha256")),
    )
    op.create_table(
        "instances",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("study_id", WHOLE, nullable=False),
        sa.Column("series_instance_uid", sa.Text(), nullable=False),
        sa.Column("sop_instance_uid", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("patient_name", sa.Text(), nullable=False),
        sa.Column("accession_number", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("spool_key", sa.Text(), nullable=True),
        sa.Column("received_at", TIME, nullable=False),
        sa.Column("retired_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_instances_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_instances")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "ix_instances_identity", "instances", ["study_id", "sop_instance_uid"], unique=False
    )
    op.create_index(op.f("ix_instances_spool_key"), "instances", ["spool_key"], unique=False)
    op.create_table(
        "notes",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("study_id", WHOLE, nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_notes_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_notes")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_notes_study_id"), "notes", ["study_id"], unique=False)
    op.create_table(
        "outbox",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("message_id", sa.Text(), nullable=False),
        sa.Column("study_id", WHOLE, nullable=False),
        sa.Column("destination", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("due_at", TIME, nullable=True),
        sa.Column("attempts", WHOLE, nullable=False),
        sa.Column("last_error", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_outbox_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_outbox")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "ix_outbox_due",
        "outbox",
        ["destination", "due_at"],
        unique=False,
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index(op.f("ix_outbox_study_id"), "outbox", ["study_id"], unique=False)
    op.create_table(
        "verdicts",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("study_id", WHOLE, nullable=False),
        sa.Column("revision", WHOLE, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("triage", sa.JSON(), nullable=False),
        sa.Column("detail", sa.JSON(), nullable=False),
        sa.Column("instance_ids", sa.JSON(), nullable=False),
        sa.Column("slab_frames", sa.JSON(), nullable=False),
        sa.Column("key_instance_ids", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_verdicts_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_verdicts")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_verdicts_study_id"), "verdicts", ["study_id"], unique=False)
    _protect_audit()


def _protect_audit() -> None:
    if op.get_bind().dialect.name == "sqlite":
        for change in ("UPDATE", "DELETE"):
            op.execute(
                f"CREATE TRIGGER audit_no_{change.lower()} BEFORE {change} ON audit "
                f"BEGIN SELECT RAISE(ABORT, '{REFUSAL}'); END"
            )
    else:
        op.execute(
            "CREATE FUNCTION refuse_audit_change() RETURNS trigger LANGUAGE plpgsql "
            f"AS $$ BEGIN RAISE EXCEPTION '{REFUSAL}'; END $$"
        )
        op.execute(
            "CREATE TRIGGER audit_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit "
            "EXECUTE FUNCTION refuse_audit_change()"
        )
