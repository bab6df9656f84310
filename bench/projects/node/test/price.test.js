import { renderToString } from "react-dom/server";
import { expect, test } from "vitest";
import { Price } from "../src/price.js";

test("a price has two decimals", () => {
  expect(renderToString(Price({ cents: 150 }))).toBe("<b>1.50</b>");
});
