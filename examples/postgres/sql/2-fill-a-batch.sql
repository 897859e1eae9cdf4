update customers
set first_name = split_part(full_name, ' ', 1), last_name = substr(full_name, strpos(full_name, ' ') + 1)
where id in (select id from customers where first_name is null order by id limit 500);
