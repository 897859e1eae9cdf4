alter table customers drop full_name, alter first_name set not null, alter last_name set not null;
