-- A lending library, with the kinds of table and column that a real schema has.
select setseed(0.5);

create type binding as enum ('hardback', 'paperback', 'e-book', 'loose leaf');
create domain year as integer check (value between 1450 and 2200);
create domain "prıce" as numeric(6, 2) check (value >= 0);

create table author (
    author_id serial primary key,
    name text not null,
    born date,
    country character(12),
    updated timestamptz not null default now()
);
insert into author (name, born, country)
select (array ['Zoë', 'O''Neil', '李', E'tab\tand\\slash', ''])[1 + n % 5] || n,
    case when n % 9 > 0 then date '1890-01-01' + n * 97 end,
    (array ['Iceland', 'Peru', null])[1 + n % 3]
from generate_series(1, 300) n;

create table book (
    book_id serial primary key,
    title text not null,
    blurb text,
    published year,
    pages smallint default 100,
    price "prıce" not null default 9.99,
    binding binding default 'paperback',
    subjects text[],
    words tsvector not null,
    updated timestamptz not null default now()
);
insert into book (title, blurb, published, pages, price, binding, subjects, words)
select 'Volume ' || n,
    case when n % 4 > 0 then E'Two lines\nabout ' || md5(n::text) end,
    nullif(1900 + n % 120, 1950),
    nullif(n % 700, 7),
    round((random() * 90)::numeric, 2),
    (enum_range(null::binding))[1 + n % 5],
    case n % 4 when 0 then '{}' when 1 then array ['locks, canals', null, 'NULL', '"quoted"'] when 2 then array ['rivers'] end,
    to_tsvector('english', 'The barge''s voyage number ' || n || ' through the locks')
from generate_series(1, 1000) n;

create table book_author (
    book_id integer references book,
    author_id integer references author,
    primary key (book_id, author_id)
);
insert into book_author select book_id, 1 + (book_id * 7 + n) % 300 from book, generate_series(1, 2) n;

create table member (
    member_id bigserial primary key,
    name text not null,
    card integer not null unique,
    active boolean not null default true,
    photo bytea
);
-- Most photos are stored out of line, so that an update of another column does not carry them.
alter table member alter photo set storage external;
insert into member (name, card, active, photo)
select 'Member ' || n, 5000 + n, n % 5 > 0,
    case when n % 6 > 0 then decode(repeat(md5(n::text) || '00', n % 6 * 60), 'hex') end
from generate_series(1, 40) n;

create table loan (
    loan_id serial primary key,
    book_id integer not null references book,
    member_id bigint not null references member,
    lent timestamp not null,
    returned timestamptz
);
insert into loan (book_id, member_id, lent, returned)
select 1 + n % 1000, 1 + n % 40, timestamp '2024-01-01' + n * interval '1:01:01.000123',
    case when n % 3 > 0 then timestamptz '2024-02-01 00:00+02' + n * interval '1 hour' end
from generate_series(1, 3000) n;

create table fine (
    fine_id serial,
    loan_id integer not null,
    amount numeric(5, 2) not null,
    charged timestamptz,
    primary key (charged, fine_id)
) partition by range (charged);
create table fine_winter partition of fine for values from ('2024-01-01Z') to ('2024-04-01Z');
create table fine_spring partition of fine for values from ('2024-04-01Z') to ('2024-07-01Z');
create table fine_later partition of fine default;
insert into fine (loan_id, amount, charged)
select n, round((random() * 20)::numeric, 2), timestamptz '2024-01-01Z' + random() * interval '270 days'
from generate_series(1, 2000) n;

analyze;
