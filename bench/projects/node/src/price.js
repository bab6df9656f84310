import { createElement } from "react";

export const Price = ({ cents }) => createElement("b", null, (cents / 100).toFixed(2));
