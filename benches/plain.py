"""The catalogue as pg2search and flusso can both build it: no transforms, and one mapping."""

import json

from .catalogue import catalogue
from .workload import Json, Workload, entry, many, node, one

SUFFIX = "_albums"


def typed(**fields: str | Json) -> Json:
    """A mapping, from each field's type or its own mapping."""
    return {
        "properties": {
            name: {"type": kind} if isinstance(kind, str) else kind
            for name, kind in fields.items()
        }
    }


MAPPING = typed(
    id="long",
    serial="keyword",
    title="text",
    notes="text",
    price="double",
    available="boolean",
    mark="integer",
    released="date",
    publisher=typed(id="integer", name="text", region=typed(name="keyword")),
    tracks=typed(minutes="integer", name="text", mark="integer"),
    genres=typed(name="keyword"),
)

FLUSSO_TYPES = {"double": "decimal", "date": "timestamp"}
# flusso would map a list as `nested`, which costs the engine a document for each item.
FLUSSO_LIST = {"order_by": [{"column": "id"}], "options": {"type": "object"}}
FLUSSO_JOINS: dict[str, tuple[str, Json]] = {
    "publisher": ("belongs_to", {"table": "publisher", "column": "publisher_id"}),
    "region": ("belongs_to", {"table": "region", "column": "region_id"}),
    "tracks": (
        "has_many",
        {
            "table": "track",
            "foreign_key": "album_id",
            "filters": [{"raw": "NOT hidden"}],
            **FLUSSO_LIST,
        },
    ),
    "genres": (
        "many_to_many",
        {
            "table": "genre",
            "through": {
                "table": "album_genre",
                "left_key": "album_id",
                "right_key": "genre_id",
            },
            **FLUSSO_LIST,
        },
    ),
}

EXPECT = """
SELECT a.id, jsonb_build_object(
  'id', a.id, 'serial', a.serial, 'title', a.title, 'notes', a.notes, 'price', a.price,
  'available', a.stock > 0, 'mark', a.mark, 'released', a.released,
  'publisher', (SELECT jsonb_build_object('id', p.id, 'name', p.name,
                                          'region', jsonb_build_object('name', r.name))
                FROM publisher p JOIN region r ON r.id = p.region_id WHERE p.id = a.publisher_id),
  'tracks', (SELECT jsonb_agg(jsonb_build_object('minutes', minutes, 'name', name, 'mark', mark)
                              ORDER BY id) FROM track WHERE album_id = a.id AND NOT hidden),
  'genres', (SELECT jsonb_agg(jsonb_build_object('name', g.name) ORDER BY g.id)
             FROM album_genre l JOIN genre g ON g.id = l.genre_id WHERE l.album_id = a.id))
FROM album a"""


def flusso_fields(mapping: Json) -> list[Json]:
    fields: list[Json] = []
    for name, field in mapping["properties"].items():
        if name in FLUSSO_JOINS:
            verb, join = FLUSSO_JOINS[name]
            fields.append(
                {
                    verb: name,
                    **join,
                    "primary_key": "id",
                    "fields": flusso_fields(field),
                }
            )
        else:
            fields.append(
                {
                    FLUSSO_TYPES.get(field["type"], field["type"]): name,
                    "required": False,
                }
            )
    return fields


def hidden_track(albums: int, album: int | str) -> str:
    """The id of the album's fourth track, which no document shows."""
    return f"{3 * albums} + {album}"


def plain(albums: int) -> Workload:
    """Its tables also have columns and rows that no document shows, as an application's do."""
    # flusso cannot calculate a field, so it reads `stock > 0` from a generated column.
    setup = f"""{catalogue(albums).setup}
    ALTER TABLE album RENAME available TO stock;
    ALTER TABLE album ALTER stock TYPE int USING stock::int * 9;
    ALTER TABLE album ADD views int DEFAULT 0, ADD available boolean GENERATED ALWAYS AS (stock > 0) STORED;
    ALTER TABLE publisher ADD last_seen timestamptz;
    ALTER TABLE track ADD plays int DEFAULT 0, ADD hidden boolean NOT NULL DEFAULT false;
    INSERT INTO track (id, album_id, minutes, name, mark, hidden)
      SELECT {hidden_track(albums, "id")}, id, 1, words(id, 6), 0, true FROM album;
    """
    region = node("region", "name", relationship=one())
    root = node(
        "album",
        "id serial title notes price mark released",
        children=[
            node("publisher", "id name", relationship=one(), children=[region]),
            node(
                "track",
                "minutes name mark",
                label="tracks",
                where="NOT hidden",
                relationship=many(),
            ),
            node(
                "genre",
                "name",
                label="genres",
                relationship=many(through_tables=["album_genre"]),
            ),
        ],
    )
    root["columns"].append({"name": "available", "sql": "stock > 0"})
    flusso = {
        "version": 1,
        "table": "album",
        "primary_key": "id",
        "fields": flusso_fields(MAPPING),
    }
    return Workload(
        setup,
        [entry(root, SUFFIX, mappings={"dynamic": "strict", **MAPPING})],
        {SUFFIX: EXPECT},
        {"flusso.schema.yml": json.dumps(flusso)},
    )
