import {
  button,
  dialog,
  documentsIn,
  input,
  openTab,
  pick,
  preview,
  region,
  save,
  saveAndRun,
  typeCode,
} from "./support/page";
import { indexed } from "./support/servers";
import { expect, test } from "./support/studio";

test("from no file to a searchable index, through the mapper", async ({ page, studio }) => {
  await studio.open(page);
  await pick(page, "Table", "album");
  await input(page, "credits").uncheck();
  for (const child of ["artist", "genre", "track"]) await button(page, `Add ${child}`).click();

  await button(page, "Extract").click();
  await documentsIn(dialog(page)).toMatchObject([{ title: "Low Tide", artist: { country: "NO" } }, {}, {}]);
  await expect(dialog(page)).not.toContainText("credits");
  await page.keyboard.press("Escape");

  await openTab(page, "Mapper");
  await expect(button(page, "Add All")).toBeDisabled();
  const expected = {
    name: "",
    releaseYear: 0,
    format: "",
    by: { country: "" },
    genres: [""],
    songs: [{ title: "" }],
    shop: "",
  };
  await typeCode(page, "Expected JSON", JSON.stringify(expected));
  await pick(page, "Source of name", "$.title");
  await button(page, "Add All").click();
  await expect(input(page, "Source of releaseYear")).toHaveValue("$.release_year");
  await expect(region(page, "Key-value mapper")).toContainText("1998");
  await input(page, "Source of shop").fill("records");

  await button(page, "Value map of format").click();
  await pick(page, "Value 1", "LP");
  await input(page, "Becomes 1").fill("vinyl");
  await input(page, "Default").fill("other");

  const wanted = await studio.sql(`
    SELECT id, json_build_object('name', title, 'releaseYear', release_year, 'shop', 'records',
      'format', CASE format WHEN 'LP' THEN 'vinyl' ELSE 'other' END,
      'by', (SELECT json_build_object('country', country) FROM artist WHERE id = artist_id),
      'genres', (SELECT json_agg(name ORDER BY id) FROM genre JOIN album_genre ON genre_id = id WHERE album_id = a.id),
      'songs', (SELECT json_agg(json_build_object('title', title) ORDER BY id) FROM track WHERE album_id = a.id)) AS doc
    FROM album a ORDER BY id`);
  await preview(page).toEqual(wanted.map(({ doc }) => doc));

  await button(page, "Edit the index").click();
  await input(page, "Index name").fill(studio.name);
  await saveAndRun(page);
  expect(await indexed(studio.name)).toEqual(Object.fromEntries(wanted.map(({ id, doc }) => [id, doc])));

  await input(page, "Search the live index").fill("driftwood");
  await documentsIn(page.getByRole("complementary", { name: "Search" })).toEqual([wanted[0]?.doc]);

  await openTab(page, "Document");
  await input(page, "Where").fill("price > 10");
  await button(page, "Save").click();
  await expect(dialog(page)).toContainText(`${studio.name} will be rebuilt`);
  await expect(dialog(page).locator(".cm-changedLine")).toContainText(['"where": "price > 10"']);
});

test("each form writes its part, and the preview follows", async ({ page, studio }) => {
  await studio.open(
    page,
    studio.albums({ nodes: { table: "album", columns: ["title", "format", "credits"] } }),
  );
  await input(page, "Where").fill("id = 1");

  await openTab(page, "Parse");
  await pick(page, "Parse a field", "credits");
  await input(page, "Format").selectOption("csv");
  await input(page, "Options").fill("headers:1");

  await openTab(page, "Replace");
  await pick(page, "Replace text in a field", "title");
  await input(page, "Find 1").pressSequentially("Low");
  await input(page, "Replace with 1").fill("High");

  await openTab(page, "Rename");
  await pick(page, "Rename a field", "title");
  await input(page, "New name of title").fill("name");

  await openTab(page, "Concat");
  await button(page, "Join fields").click();
  await pick(page, "Parts", "name");
  await input(page, "Parts").fill("on");
  await page.keyboard.press("Enter");
  await pick(page, "Parts", "format");
  await input(page, "Destination").fill("caption");

  await openTab(page, "Mapping");
  await pick(page, "Set a field's type", "caption");

  const credits = [{ role: "mixing", studio: "North Pier" }];
  await preview(page).toEqual([{ name: "High Tide", format: "LP", credits, caption: "High Tide on LP" }]);
  await openTab(page, "Index mapping");
  await documentsIn(region(page, "Index mapping")).toMatchObject([
    { properties: { caption: { type: "keyword" } } },
  ]);

  await save(page);
  expect(studio.saved()[0].nodes.transform).toEqual({
    parse: { on: "credits", format: "csv", options: "headers:1" },
    replace: { title: { Low: "High" } },
    rename: { title: "name" },
    concat: { columns: ["name", { literal: "on" }, "format"], destination: "caption", delimiter: " " },
    mapping: { caption: { type: "keyword" } },
  });
});

test("a child is ordered, limited and mapped from its own rows", async ({ page, studio }) => {
  await studio.open(page, studio.albums({ nodes: { table: "album", columns: ["id"], where: "id = 1" } }));
  await button(page, "Add track").click();
  await button(page, "Edit track").click();
  await input(page, "Order by").fill("seconds");
  await input(page, "Limit").fill("1");
  await button(page, "Key only").click();
  await input(page, "title").check();
  await openTab(page, "Mapper");
  await button(page, "Start from extracted").click();
  await button(page, "Add All").click();
  await button(page, "Remove id").click();
  await preview(page).toEqual([{ id: 1, track: [{ title: "Driftwood" }] }]);
});

test("a child without a key of its own still offers its rows", async ({ studio }) => {
  await studio.sql(
    "CREATE TABLE lyric (track_id int REFERENCES track, line text); INSERT INTO lyric VALUES (4, 'la')",
  );
  const suggested = async (name: string, child: string) => {
    const { json } = await studio.call("table", { database: studio.name, table: { schema: "public", name } });
    return JSON.parse(json.children.find(({ node }: { node: string }) => node.includes(child)).node);
  };
  await studio.start();
  const track = { ...(await suggested("album", "track")), children: [await suggested("track", "lyric")] };
  const text = studio.albums({
    nodes: { table: "album", children: [await suggested("album", "artist"), track] },
  });
  const rows = async (children: number[]) => {
    const { json } = await studio.call("preview", {
      text,
      entry: 0,
      at: { kind: "node", children, before: "shape" },
    });
    return json.outputs[0].documents.map((row: { json: string }) => JSON.parse(row.json));
  };
  expect(await rows([1, 0])).toEqual([{ track_id: 4, line: "la" }]);
  expect(await rows([0])).toMatchObject([{ id: 1 }, { id: 1 }, { id: 2 }]);
});

test("`where` finds rows far down a table", async ({ page, studio }) => {
  await studio.sql("INSERT INTO genre SELECT n, 'more' FROM generate_series(3, 5000) n");
  await studio.open(page, studio.albums({ nodes: { table: "genre" } }));
  await preview(page).toHaveLength(10);
  await input(page, "Where").fill("id = 4321");
  await preview(page).toEqual([{ id: 4321, name: "more" }]);
});

test("an error shows at its field, and undo takes it back", async ({ page, studio }) => {
  await studio.open(page, studio.albums());
  await preview(page).toHaveLength(3);
  await input(page, "Where").fill("prize > 1");
  await expect(page.getByRole("group", { name: "Where field" })).toContainText("prize");
  await expect(input(page, "Where")).toHaveAttribute("aria-invalid", "true");
  await button(page, "Undo").click();
  await expect(region(page, "Problems")).toBeEmpty();

  await openTab(page, "Mapper");
  await pick(page, "Add a key", "title");
  await input(page, "Source of title").fill("$.titel");
  await expect(page.locator(".mapper-row .notice")).toContainText("titel");
});

test("Output JSON edits the same schema as the forms", async ({ page, studio }) => {
  await studio.open(page, studio.albums());
  await openTab(page, "Output JSON");
  await typeCode(page, "Output JSON", '[\n{"database" 1}]');
  await expect(region(page, "Problems")).toContainText("Line 2");
  await typeCode(page, "Output JSON", studio.albums({ nodes: { table: "genre" } }));
  await input(page, "id").uncheck();
  await expect(page.getByRole("textbox", { name: "Output JSON" })).toContainText('"exclude": ["id"]');
});

test("a thousand tables are searched, and not all drawn", async ({ page, studio }) => {
  await studio.sql(`DO $$ BEGIN FOR n IN 1..1000 LOOP EXECUTE format('CREATE TABLE t%s (id int)', n); END LOOP; END $$;
    ALTER TABLE t987 ADD PRIMARY KEY (id); INSERT INTO t987 VALUES (993)`);
  await studio.open(page, "");
  await expect(input(page, "Table")).toHaveAttribute("placeholder", "Search 1,005 tables and views");
  await input(page, "Table").click();
  await expect(page.getByRole("option")).toHaveCount(100);
  await page.keyboard.type("t987");
  await page.keyboard.press("Enter");
  await preview(page).toEqual([{ id: 993 }]);
});
