import { Html } from './html.js';

export const STYLE = new Html(`<style>
:root { color-scheme: light dark; --page: #f4f5f7; --card: #fff; --text: #1a1d23; --dim: #5a6270;
  --line: #dde0e6; --accent: #2563c9; --good: #15753b; --warn: #935a00; --bad: #c02b2b; }
@media (prefers-color-scheme: dark) {
  :root { --page: #12151a; --card: #1c2027; --text: #e8eaee; --dim: #9aa3b2;
    --line: #323844; --accent: #6ea8ff; --good: #5fd08a; --warn: #f0b545; --bad: #ff8585; }
}
* { box-sizing: border-box; margin: 0; }
body { max-width: 64rem; margin: auto; padding: 1rem; background: var(--page); color: var(--text);
  font: 1rem/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
main { display: grid; gap: .75rem; }
.row { display: flex; flex-wrap: wrap; justify-content: space-between; align-items: baseline; gap: 0 1rem; }
h1 { font-size: 1.3rem; }
h2, h3 { font-size: 1rem; }
section, dl > div { background: var(--card); border: 1px solid var(--line); border-radius: .5rem;
  padding: .75rem 1rem; }
html { scroll-padding-top: 4.5rem; }
#banner { position: sticky; top: 0; z-index: 1; margin-bottom: .75rem; padding: .5rem 1rem;
  border-radius: .5rem; background: var(--warn); color: var(--card); font-weight: 600; }
.lost #banner { background: var(--bad); }
#headline { border-left: .4rem solid; }
#state { font-size: 1.25rem; font-weight: 600; }
#headline :is(ul, #uptime, #stopping, #age) { color: var(--text); }
#age, #banner:empty, .lost #headline :is(ul, #stopping) { display: none; }
.lost #age { display: block; }
.lost :is(dl, .cards) { filter: grayscale(1); }
ul { padding: 0; list-style: none; }
li { margin: .5rem 0; }
dl, .cards { display: grid; gap: .75rem; }
dl { grid-template-columns: repeat(auto-fit, minmax(8.5rem, 1fr)); }
.cards { grid-template-columns: repeat(auto-fit, minmax(min(17rem, 100%), 1fr)); }
dd { font-size: 1.5rem; font-weight: 600; }
dt, small, footer, summary { color: var(--dim); font-size: .875rem; font-weight: 400; }
footer { margin-top: .75rem; }
a { color: var(--accent); }
nav a { display: inline-block; padding: .25rem .5rem; }
nav [aria-current=true] { color: var(--text); font-weight: 600; text-decoration: none; }
summary { padding: .25rem 0; cursor: pointer; }
table { width: 100%; border-collapse: collapse; font-size: .875rem; }
th { text-align: left; font-weight: 400; }
td, th + th { text-align: right; }
thead th { font-weight: 600; }
.gauge { height: .6rem; margin: .5rem 0; border-radius: .3rem; background: var(--line); overflow: hidden; }
.gauge i { display: block; height: 100%; background: currentColor; }
.chart { display: grid; grid-template-columns: auto 1fr; gap: .4rem; margin-top: 1.5rem;
  color: var(--dim); font-size: .75rem; white-space: nowrap; }
.x-axis, .y-axis { display: flex; justify-content: space-between; }
.x-axis { grid-column: 2; }
.y-axis { flex-direction: column; margin: -.5rem 0; text-align: right; }
.bars { position: relative; display: flex; height: 6rem; border: solid var(--line); border-width: 1px 0;
  background: linear-gradient(var(--line), var(--line)) center / 100% 1px no-repeat; }
.bars div { flex: 1; display: flex; align-items: end; }
.bars i { width: 80%; background: var(--accent); }
.bars b { display: none; position: absolute; bottom: 100%; right: 0; color: var(--text); }
.bars div:hover { background: var(--line); }
.bars div:hover b { display: block; }
.good { color: var(--good); }
.warn { color: var(--warn); }
.bad { color: var(--bad); }
</style>`);
