struct Db;

#[toolwright::tool]
impl Db {
    fn size(&self) {}
}

fn main() {
    Db.size();
}
