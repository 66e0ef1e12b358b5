// Retakes the pictures in docs/images: `SCREENSHOTS=1 npm test`.

import { join } from "node:path";
import type { Page } from "@playwright/test";
import { button, openTab, preview, region, step, typeCode } from "./support/page";
import { expect, REPOSITORY, type Studio, test } from "./support/studio";

test.use({ viewport: { width: 1440, height: 860 }, deviceScaleFactor: 1.5 });

const many = { type: "one_to_many", variant: "object" };
const nodes = {
  table: "album",
  columns: ["title", "release_year", "format", "price"],
  children: [
    { table: "artist", columns: ["name", "country"], relationship: { ...many, type: "one_to_one" } },
    { table: "genre", columns: ["name"], relationship: { ...many, through_tables: ["album_genre"] } },
    { table: "track", columns: ["title", "seconds"], relationship: many },
  ],
};

const shoot = (page: Page, name: string) => page.screenshot({ path: join(REPOSITORY, "docs/images", name) });

const open = (page: Page, studio: Studio, keys: object) =>
  studio.open(page, studio.albums({ index: "albums", ...keys }));

test("the mapper", async ({ page, studio }) => {
  await open(page, studio, { nodes });
  await openTab(page, "Mapper");
  const expected = `{
  "title": "…", "releaseYear": 1998, "format": "vinyl",
  "by": {"name": "Harbour Lights", "country": "NO"},
  "genres": ["folk"],
  "songs": [{"title": "…", "seconds": 214}]
}`;
  await typeCode(page, "Expected JSON", expected);
  await button(page, "Add All").click();
  await preview(page).toMatchObject([{ releaseYear: 1998 }, {}, {}]);
  await expect(page.getByRole("alert")).toBeHidden();
  await shoot(page, "studio.png");
});

test("the canvas", async ({ page, studio }) => {
  const songs = [{ explode: { on: "track", keep: ["artist"] } }, { output: { index: "songs" } }];
  const recent = [{ filter: "@.release_year >= 2010" }, { output: { index: "new_albums" } }];
  await page.emulateMedia({ colorScheme: "dark" });
  await open(page, studio, { nodes, flow: [{ split: [[{ output: { index: "albums" } }], songs, recent] }] });
  await openTab(page, "Flow");
  await step(page, "Explode track").click();
  await expect(region(page, "Preview")).toContainText("1|2");
  await shoot(page, "studio-flow.png");
});
