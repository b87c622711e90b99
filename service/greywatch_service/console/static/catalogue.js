// The names that forms offer, and the meanings of fields. A page works without them, so a failure gives none.

import { get } from "./api.js";

const listed = (path) =>
  get(path).then(
    (answer) => answer[path],
    () => [],
  );

export const loadedModels = () => listed("models");

export const sensorNames = async () => (await listed("sensors")).map((sensor) => sensor.name);

export const attacksOf = (model) => model.classes.filter((name) => name !== model.normal_class);

export const attackClasses = (models) => [...new Set(models.flatMap(attacksOf))];
