# Each case is a list of calls, made in turn on both sides. `until` repeats a call until its reply has those values.
# $db is the name of a database with a table `items`; $source and $sink are configs for it.
worker:
  - call: GET /
  - call: GET /health
  - call: GET /connectors/
  - call: GET /connectors?expand=status&expand=info
  - call: GET /connectorz
  - call: DELETE /connectors

unknown-connector:
  - call: GET /connectors/none
  - call: GET /connectors/none/config
  - call: GET /connectors/none/status
  - call: GET /connectors/none/tasks
  - call: GET /connectors/none/tasks/0/status
  - call: POST /connectors/none/tasks/0/restart
  - call: POST /connectors/none/restart
  - call: POST /connectors/none/restart?includeTasks=true
  - call: PUT /connectors/none/pause
  - call: PUT /connectors/none/resume
  - call: PUT /connectors/none/stop
  - call: GET /connectors/none/topics
  - call: PUT /connectors/none/topics/reset
  - call: GET /connectors/none/offsets
  - call: DELETE /connectors/none/offsets
  - {call: PATCH /connectors/none/offsets, body: {offsets: [{partition: {a: b}, offset: {c: d}}]}}
  - {call: PATCH /connectors/none/config, body: {a: b}}
  - call: DELETE /connectors/none

bad-requests:
  - {call: POST /connectors, body: {name: $db, config: {}}}
  - {call: POST /connectors, body: {name: $db, config: {connector.class: Nothing}}}
  - {call: POST /connectors, body: {name: $db, config: {connector.class: PostgresConnector}}}
  - {call: POST /connectors, body: {name: $db, config: $source, initial_state: asleep}}
  - {call: POST /connectors, body: {config: $source}}
  - {call: PUT /connectors/$db/config, body: {name: other, connector.class: PostgresConnector}}
  - {call: PUT /connector-plugins/PostgresConnector/config/validate, body: {connector.class: Nothing}}
  - call: GET /connector-plugins/Nothing/config
  - call: GET /connectors

source:
  - {call: POST /connectors, body: {name: $db, config: $source}}
  - {call: GET /connectors/$db/status, until: {/tasks/0/state: RUNNING}}
  - {call: POST /connectors, body: {name: $db, config: $source}}
  - call: GET /connectors
  - call: GET /connectors?expand=status&expand=info&expand=other
  - call: GET /connectors/$db
  - call: GET /connectors/$db/config
  - call: GET /connectors/$db/tasks
  - call: GET /connectors/$db/tasks/0/status
  - call: GET /connectors/$db/tasks/1/status
  - call: GET /connectors/$db/tasks/first/status
  - {call: GET /connectors/$db/topics, until: {/$db/topics: [$db.public.items]}}
  - call: PUT /connectors/$db/topics/reset
  - {call: GET /connectors/$db/topics, until: {/$db/topics: []}}
  - sql: insert into items values (2)
  - {call: GET /connectors/$db/topics, until: {/$db/topics: [$db.public.items]}}
  - {call: PUT /connectors/$db/config, body: $source}
  - {call: PATCH /connectors/$db/config, body: {tombstones.on.delete: false, tasks.max: 1, key.converter: null}}
  - {call: PATCH /connectors/$db/config, body: {snapshot.mode: sometimes}}
  - call: PUT /connectors/$db/pause
  - {call: GET /connectors/$db/status, until: {/connector/state: PAUSED, /tasks/0/state: PAUSED}}
  - call: PUT /connectors/$db/resume
  - {call: GET /connectors/$db/status, until: {/connector/state: RUNNING, /tasks/0/state: RUNNING}}
  - call: POST /connectors/$db/restart?onlyFailed=true&includeTasks=true
  - call: POST /connectors/$db/restart
  - call: POST /connectors/$db/tasks/0/restart
  - call: POST /connectors/$db/tasks/1/restart
  - {call: GET /connectors/$db/status, until: {/connector/state: RUNNING, /tasks/0/state: RUNNING}}
  - call: POST /connectors/$db/restart?includeTasks=True
  - {call: GET /connectors/$db/status, until: {/connector/state: RUNNING, /tasks/0/state: RUNNING}}
  - call: DELETE /connectors/$db/offsets
  - call: PUT /connectors/$db/stop
  - {call: GET /connectors/$db/status, until: {/connector/state: STOPPED, /tasks: []}}
  - call: GET /connectors/$db
  - call: GET /connectors/$db/tasks
  - call: GET /connectors/$db/tasks/0/status
  - call: GET /connectors/$db/offsets
  - {call: PATCH /connectors/$db/offsets, body: {offsets: []}}
  - {call: PATCH /connectors/$db/offsets, body: {offsets: [{partition: {server: $db}, offset: {lsn: 1}}]}}
  - {call: PATCH /connectors/$db/offsets, body: {offsets: [{partition: {server: $db}, offset: null}]}}
  - call: GET /connectors/$db/offsets
  - call: DELETE /connectors/$db/offsets
  - call: DELETE /connectors/$db
  - {call: GET /connectors/$db/status, until: {/error_code: 404}}
  - {call: GET /connectors/$db/topics, until: {/$db/topics: []}}

sink:
  - {call: PUT /connectors/$db/config, body: $source}
  - {call: GET /connectors/$db/topics, until: {/$db/topics: [$db.public.items]}}
  - {call: POST /connectors, body: {name: $db-sink, config: $sink, initial_state: stopped}}
  - {call: GET /connectors/$db-sink/status, until: {/connector/state: STOPPED}}
  - call: GET /connectors/$db-sink/offsets
  - call: PATCH /connectors/$db-sink/offsets
    body: {offsets: [{partition: {kafka_topic: $db.public.items, kafka_partition: 0}, offset: {kafka_offset: 0}}]}
  - call: GET /connectors/$db-sink/offsets
  - call: PATCH /connectors/$db-sink/offsets
    body: {offsets: [{partition: {kafka_topic: $db.public.items}, offset: {kafka_offset: 0}}]}
  - call: PATCH /connectors/$db-sink/offsets
    body: {offsets: [{partition: {kafka_topic: $db.public.items, kafka_partition: 0}, offset: {kafka_offset: first}}]}
  - call: PATCH /connectors/$db-sink/offsets
    body: {offsets: [{partition: {kafka_topic: $db.public.items, kafka_partition: '0'}, offset: null}]}
  - call: GET /connectors/$db-sink/offsets
  - call: PUT /connectors/$db-sink/resume
  - {call: GET /connectors/$db-sink/topics, until: {/$db-sink/topics: [$db.public.items]}}
  - call: PUT /connectors/$db-sink/stop
  - {call: GET /connectors/$db-sink/status, until: {/connector/state: STOPPED, /tasks: []}}
  - call: GET /connectors/$db-sink/offsets
  - call: DELETE /connectors/$db-sink/offsets
  - call: GET /connectors/$db-sink/offsets
  - call: DELETE /connectors/$db-sink
  - call: DELETE /connectors/$db
