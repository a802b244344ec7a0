const isNumber = require("is-number");

module.exports = (values) => values.filter(isNumber).reduce((sum, value) => sum + Number(value), 0);
