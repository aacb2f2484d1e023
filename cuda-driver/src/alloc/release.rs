//! What a drop does with a block.

use super::block::{Block, Origin};
use super::heap::Heap;
use super::stock::{Parked, WINDOW};
use super::tidy;
use crate::context::Context;
use crate::order::{Backing, Uses};

/// From this size on a drop asks the driver whether the block's work has finished, which takes over a microsecond.
const WORTH_ASKING: usize = 16 << 20;

impl Backing for Block {
    fn release(self: Box<Self>, context: &Context, uses: Uses) {
        let (heap, block) = (Heap::of(context, self.origin), *self);
        let mut stock = heap.unsorted_stock();
        let overflows =
            block.origin == Origin::DevicePool && stock.pooled + block.bytes > stock.cache;
        let unknown = (overflows && block.bytes >= WORTH_ASKING).then(|| uses.clone());
        stock.in_use -= block.bytes;
        stock.park(Parked { block, uses });
        tidy::watch(heap, stock);
        // A job ends by dropping everything, and its host may allocate at once. So that is not left to the background.
        if overflows {
            heap.settle(unknown.as_deref().unwrap_or_default(), WINDOW);
        }
    }

    fn is_plain_allocation(&self) -> bool {
        true
    }

    fn is_open_to_peers(&self) -> bool {
        true
    }

    fn give_up(self: Box<Self>, context: &Context) {
        Heap::of(context, self.origin).stock().in_use -= self.bytes;
    }
}
