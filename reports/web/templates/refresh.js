// Fetches the page anew for as long as it says so, and keeps the reader's place in it.
const content = document.getElementById("content");
const FOCUSABLE = "a, button, summary, [tabindex]";

function replaceContent(fresh) {
  for (const old of content.querySelectorAll("details[open]")) {
    fresh.getElementById(old.id)?.setAttribute("open", "");
  }
  const marks = [...content.querySelectorAll("[id]")].filter(each => fresh.getElementById(each.id));
  const anchor = scrollY > 0 && marks.find(each => each.getBoundingClientRect().top > 0);
  const anchorTop = anchor && anchor.getBoundingClientRect().top;
  const scrolled = [...content.querySelectorAll(".scroll")].map(each => [each.id, each.scrollLeft]);
  const focused = content.contains(document.activeElement) && document.activeElement;
  const place = [...content.querySelectorAll(FOCUSABLE)].indexOf(focused);

  document.title = fresh.title;
  content.replaceChildren(...fresh.getElementById("content").childNodes);

  if (anchor) scrollBy(0, document.getElementById(anchor.id).getBoundingClientRect().top - anchorTop);
  for (const [id, left] of scrolled) document.getElementById(id)?.scrollTo(left, 0);
  if (focused) {
    const same = document.getElementById(focused.id) ?? content.querySelectorAll(FOCUSABLE)[place];
    same?.focus({ preventScroll: true });
  }
}

async function refresh() {
  // Each fetch asks Slurm, so a hidden tab rests. A reader who selects text wants it to stay.
  if (document.hidden || !getSelection().isCollapsed) return setTimeout(refresh, 1000);
  try {
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(120000) });
    if (!answer.ok) throw new Error(answer.statusText);
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
    if (!fresh.querySelector("#content .job")) throw new Error("not a job's page");
    replaceContent(fresh);
  } catch {
    document.getElementById("stale").hidden = false;
  }
  refreshLater();
}

function refreshLater() {
  const seconds = document.getElementById("refresh")?.dataset.seconds;
  if (seconds) setTimeout(refresh, 1000 * seconds);
}

refreshLater();
