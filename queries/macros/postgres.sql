-- Names that people know from Postgres.

CREATE MACRO date(moment) AS CAST(moment AS DATE);

CREATE MACRO jsonb_object_keys(document) AS unnest(json_object_keys(document));

CREATE MACRO jsonb_array_elements(document) AS unnest(json_get_array(document));

CREATE MACRO jsonb_array_length(document) AS json_length(document);
