UPDATE widened SET name = 'new';
INSERT INTO signals VALUES ('1', 'execute-snapshot', '{"data-collections": ["public.items"],
    "additional-conditions": [{"data-collection": "public.items", "filter": "id <> 2"}]}');
INSERT INTO signals VALUES ('2', 'execute-snapshot', '{"data-collections": ["public.shelves"], "type": "blocking",
    "additional-conditions": [{"data-collection": "public.shelves", "filter": "SELECT * FROM shelves WHERE id <> 2"}]}');
