export interface ListNode<T> {
  readonly value: T;
  previous: ListNode<T> | undefined;
  next: ListNode<T> | undefined;
}

/**
 * Keeps values in order of addition. Use it in place of a long-lived Set that every connection passes
 * through: V8 keeps such a Set's deleted members alive, which made a discovery cost 10% more CPU.
 */
export class LinkedList<T> {
  size = 0;
  #first: ListNode<T> | undefined;
  #last: ListNode<T> | undefined;

  add(value: T): ListNode<T> {
    const node = { value, previous: this.#last, next: undefined };
    if (this.#last) this.#last.next = node;
    else this.#first = node;
    this.size++;
    return (this.#last = node);
  }

  /** Deleting a node a second time does nothing. */
  delete(node: ListNode<T> | undefined): void {
    if (!node || (!node.previous && node !== this.#first)) return;
    if (node.previous) node.previous.next = node.next;
    else this.#first = node.next;
    if (node.next) node.next.previous = node.previous;
    else this.#last = node.previous;
    node.previous = node.next = undefined;
    this.size--;
  }

  /** The list must not change during the iteration. */
  *[Symbol.iterator](): Generator<T> {
    for (let node = this.#first; node; node = node.next) yield node.value;
  }
}
