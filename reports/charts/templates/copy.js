document.documentElement.classList.add("can-copy");
document.addEventListener("click", async event => {
  const button = event.target.closest(".to-copy button");
  if (!button) return;
  const lines = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(lines.textContent);
    button.textContent = "Copied";
  } catch {  // Browsers keep the clipboard from a page that came by plain HTTP.
    getSelection().selectAllChildren(lines);
    button.textContent = "Press Ctrl-C";
  }
  setTimeout(() => { button.textContent = button.closest("p") ? "" : "Copy"; }, 3000);
});
