// Pointing at a pass colours its lines in the script.
for (const pass of document.querySelectorAll("article")) {
  const rows = pass.dataset.lines.split(" ").map((id) => document.getElementById(id)).filter(Boolean);
  const paint = (colour) => rows.forEach((row) => row.style.setProperty("--pass", colour));
  pass.onmouseenter = () => paint(pass.style.getPropertyValue("--pass"));
  pass.onmouseleave = () => paint("");
}
