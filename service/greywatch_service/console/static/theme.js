// Light, dark, or as the system says.

const KEY = "greywatch.theme";
const chooser = document.getElementById("theme");

chooser.value = document.documentElement.dataset.theme = localStorage.getItem(KEY) ?? "system";
chooser.onchange = () => {
  document.documentElement.dataset.theme = chooser.value;
  localStorage.setItem(KEY, chooser.value);
};
