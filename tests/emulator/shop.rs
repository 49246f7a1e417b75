//! The tools that the test kit is tried on.

use std::sync::atomic::{AtomicU32, Ordering};

use toolwright::{Agent, Client, Tools, tool, tools};

#[derive(Default)]
pub struct Shop {
    pub surcharge: u32,
    pub refunded: AtomicU32,
}

/// The price of an item in cents.
#[tool(programmatic)]
pub async fn price(#[state] shop: &Shop, item: &str) -> anyhow::Result<u32> {
    anyhow::ensure!(item != "unicorn", "no such item");
    Ok(item.len() as u32 * 100 + shop.surcharge)
}

/// Pay money back.
#[tool(approval)]
pub fn refund(#[state] shop: &Shop, cents: u32) -> String {
    shop.refunded.fetch_add(cents, Ordering::SeqCst);
    "refunded".to_owned()
}

pub static SHOP: Tools<Shop> = tools![price, refund];

pub fn agent(client: Client, surcharge: u32) -> Agent {
    let shop = Shop { surcharge, ..Shop::default() };
    Agent::builder(client, "claude-opus-5-5").tools(&SHOP).state(shop).build().unwrap()
}
