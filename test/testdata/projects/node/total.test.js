const assert = require("node:assert");
const test = require("node:test");
const total = require("./total");

test("adds only the numbers", () => assert.equal(total([1, "2", "three"]), 3));
