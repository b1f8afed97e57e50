import t from 'tap';
import { RequestScheduler } from '#dist/server/request-scheduler.js';
import { until } from '../support/wait.js';

t.test('a connection with many requests takes turns with the others', async (t) => {
  const scheduler = new RequestScheduler({ size: 1 });
  const served = [];
  const connection = (name, requests) => ({
    resume() {
      while (requests > 0 && scheduler.mayServe(this)) {
        requests--;
        served.push(name);
        scheduler.spend(0.4);
      }
    },
  });
  connection('many', 5).resume();
  connection('one', 1).resume();
  await until(() => served.length === 6);
  t.strictSame(served, ['many', 'many', 'one', 'many', 'many', 'many']);
});
