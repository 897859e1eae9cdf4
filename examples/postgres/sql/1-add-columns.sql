alter table customers add first_name text, add last_name text, alter full_name drop not null;
