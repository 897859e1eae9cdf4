create table customers (
    id bigint generated always as identity primary key,
    full_name text not null,
    email text,
    password_hash text not null default md5(random()::text)  -- in no contract, so it never leaves
);

insert into customers (full_name, email)
select (array ['Ada', 'Grace', 'Alan', 'Edsger', 'Radia', 'Kurt', 'Frances'])[1 + n % 7] || ' '
        || (array ['Lovelace', 'Hopper', 'van Rossum', 'Gödel', 'O''Neil'])[1 + n % 5],
    case when n % 10 <> 9 then 'customer' || n + 1 || '@example.com' end
from generate_series(0, 4999) n;
