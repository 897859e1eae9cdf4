CREATE TABLE outbox (
    -- The application fills topic and body, and may fill the other three.
    id                 uuid        PRIMARY KEY DEFAULT gen_random_uuid(),
    topic              text        NOT NULL,
    key                text,
    body               jsonb       NOT NULL,
    metadata           jsonb,

    seq                bigint      NOT NULL GENERATED ALWAYS AS IDENTITY,
    created_at         timestamptz NOT NULL DEFAULT clock_timestamp(),

    -- The relay fills these.
    status             text        NOT NULL DEFAULT 'PENDING' CHECK (status IN ('PENDING', 'SENT', 'FAILED')),
    attempts           integer     NOT NULL DEFAULT 0,
    failed_reasons     text[]      NOT NULL DEFAULT '{}',
    processed_brokers  text[]      NOT NULL DEFAULT '{}',
    failed_brokers     text[]      NOT NULL DEFAULT '{}',
    attempts_by_broker jsonb       NOT NULL DEFAULT '{}',
    sent_at            timestamptz
) WITH (
    -- Each read passes over dead index entries, so their number must not grow with the history.
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 100000, vacuum_index_cleanup = on
);

-- Lets each destination find what it lacks without passing over the backlog of another.
CREATE INDEX ON outbox (status, processed_brokers, failed_brokers, seq);

-- One of each serves all outboxes of a schema.
CREATE TABLE IF NOT EXISTS lockgate_outbox_leases (
    outbox       text        PRIMARY KEY,
    format       integer     NOT NULL,
    owner        text        NOT NULL,
    holder       text        NOT NULL,
    epoch        bigint      NOT NULL,
    destinations text[]      NOT NULL,
    until        timestamptz NOT NULL
);

CREATE OR REPLACE FUNCTION lockgate_outbox_notify() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('lockgate_outbox_' || TG_RELID, '');
    RETURN NULL;
END $$;

CREATE TRIGGER lockgate_outbox_notify AFTER INSERT ON outbox
    FOR EACH STATEMENT EXECUTE FUNCTION lockgate_outbox_notify();
