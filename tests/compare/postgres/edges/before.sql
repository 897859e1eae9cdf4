CREATE TABLE edges (
    id serial PRIMARY KEY,
    fixed numeric(6, 2),
    free numeric,
    coarse numeric(3, -2),
    float4 float4,
    float8 float8,
    date date,
    time time,
    timestamp timestamp,
    timestamptz timestamptz,
    grid int[],
    defaulted int DEFAULT 7,
    doubled int GENERATED ALWAYS AS (id * 2) STORED
);
CREATE PROCEDURE fill() LANGUAGE sql AS $$
    INSERT INTO edges (fixed, free, coarse, float4, float8, date, time, timestamp, timestamptz, grid, defaulted) VALUES
        ('NaN', 'Infinity', 12300, 'NaN', 'Infinity', 'infinity', '24:00', 'infinity', 'infinity', '{}', NULL),
        (0, '-Infinity', 0, '-0', '-Infinity', '-infinity', '00:00', '-infinity', '-infinity', '{{1,2},{3,4}}', 1),
        (0, 1e30, 0, 0, 0, '0044-03-15 BC', '00:00', '0044-03-15 BC', '0044-03-15 BC', '[2:3]={1,2}', 1),
        (0, 1e-30, 0, 0, 0, '20231-01-01', '00:00', '20231-01-01', '20231-01-01', NULL, 1),
        (0, 0.0, 0, 0, 0, '1500-01-01', '00:00', '1500-01-01', '1500-01-01', NULL, 1);
$$;
CALL fill();
