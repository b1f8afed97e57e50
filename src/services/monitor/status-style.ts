import { Html } from './html.js';

export const STYLE = new Html(`<style>
:root { color-scheme: light dark; --page: #f4f5f7; --card: #fff; --text: #1a1d23; --dim: #5a6270;
  --line: #dde0e6; --accent: #2563c9; --good: #15753b; --warn: #935a00; --bad: #c02b2b; }
@media (prefers-color-scheme: dark) {
  :root { --page: #12151a; --card: #1c2027; --text: #e8eaee; --dim: #9aa3b2;
    --line: #323844; --accent: #6ea8ff; --good: #5fd08a; --warn: #f0b545; --bad: #ff8585; }
}
* { box-sizing: border-box; margin: 0; }
body { max-width: 64rem; margin: auto; padding: 1rem; display: grid; gap: .75rem;
  background: var(--page); color: var(--text); font: 1rem/1.45 system-ui, sans-serif;
  overflow-wrap: anywhere; }
header, .row { display: flex; flex-wrap: wrap; justify-content: space-between;
  align-items: baseline; gap: 0 1rem; }
h1 { font-size: 1.3rem; }
h2 { font-size: 1rem; }
section, dl > div { background: var(--card); border: 1px solid var(--line); border-radius: .5rem;
  padding: .75rem 1rem; }
dl, .cards { display: grid; gap: .75rem; }
dl { grid-template-columns: repeat(auto-fit, minmax(8.5rem, 1fr)); }
.cards { grid-template-columns: repeat(auto-fit, minmax(min(17rem, 100%), 1fr)); }
dd { font-size: 1.5rem; font-weight: 600; }
dt, small, footer { color: var(--dim); font-size: .875rem; }
a { color: var(--accent); }
svg { display: block; width: 100%; fill: var(--accent); }
.bars { height: 6rem; margin-top: .25rem; border: solid var(--line); border-width: 1px 0; }
.gauge { height: .6rem; margin: .5rem 0; border-radius: .3rem; background: var(--line); }
.good { color: var(--good); fill: var(--good); }
.warn { color: var(--warn); fill: var(--warn); }
.bad { color: var(--bad); fill: var(--bad); }
</style>`);
