// Not a module: it must run before the first paint.
{
  const root = document.documentElement;
  root.dataset.theme = localStorage.getItem("theme") ?? "";

  addEventListener("click", (event) => {
    if (!event.target.closest("#theme")) return;
    const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const next = (root.dataset.theme || usual) === "dark" ? "light" : "dark";
    // Going back to the system's choice means following it again.
    root.dataset.theme = next === usual ? "" : next;
    localStorage.setItem("theme", root.dataset.theme);
  });
}
