// The page's only script. It fetches the page again, and changes only what differs, so that focus,
// scrolling and open tables stay as they are.
import { createHash } from 'node:crypto';
import { Html } from './html.js';

const SOURCE = `
const REFRESH_MS = 2000;
const HIDDEN_REFRESH_MS = 10000;
const TIMEOUT_MS = 3000;
const byId = (id) => document.getElementById(id);
let heardAtMs = Date.now();
let timer;

function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType === Node.TEXT_NODE) return old.data === fresh.data || (old.data = fresh.data);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === 'open' || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const children = [...fresh.childNodes];
  while (old.childNodes.length > children.length) old.lastChild.remove();
  children.forEach((child, i) => (old.childNodes[i] ? patch(old.childNodes[i], child) : old.append(child)));
}

function showLostContact() {
  if (document.body.className === 'lost') return;
  document.body.className = 'lost';
  document.title = byId('state').textContent = byId('banner').textContent = 'Lost contact with the daemon';
  byId('headline').className = 'bad';
}

function showAge() {
  const seconds = Math.round((Date.now() - heardAtMs) / 1000);
  const age = seconds < 120 ? seconds + ' s' : Math.round(seconds / 60) + ' min';
  byId('age').textContent = 'These figures are ' + age + ' old. Check the daemon, and your way to it.';
}

async function get(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  return response.text();
}

async function refresh() {
  // Only the title of a hidden tab is seen, and the whole page would cost the relay more traffic.
  if (document.hidden && (await get('?title')) === document.title) return;
  const page = new DOMParser().parseFromString(await get(location.href), 'text/html');
  if (!page.getElementById('status')) throw new Error('something else answered');
  // Another release may have another script and style.
  if (page.getElementById('version')?.textContent !== byId('version').textContent) return location.reload();
  for (const part of ['#banner', 'main', 'footer']) patch(document.querySelector(part), page.querySelector(part));
  document.title = page.title;
  document.body.className = '';
  heardAtMs = Date.now();
}

async function keepRefreshing() {
  await refresh().catch(showLostContact);
  if (document.body.className === 'lost') showAge();
  refreshIn(document.hidden ? HIDDEN_REFRESH_MS : REFRESH_MS);
}

function refreshIn(delayMs) {
  clearTimeout(timer);
  timer = setTimeout(keepRefreshing, delayMs);
}
document.addEventListener('visibilitychange', () => refreshIn(0));
refreshIn(REFRESH_MS);
`;

export const SCRIPT = new Html(`<script>${SOURCE}</script>`);
/** For the Content-Security-Policy, which allows this script and no other. */
export const SCRIPT_HASH = `'sha256-${createHash('sha256').update(SOURCE).digest('base64')}'`;
