CREATE TABLE users (id INTEGER PRIMARY KEY, email TEXT NOT NULL);
CREATE TABLE sessions (id INTEGER PRIMARY KEY, user_id INTEGER REFERENCES users, idle_days INTEGER NOT NULL);

INSERT INTO users VALUES (1, 'ada@example.test'), (2, 'grace@example.test'), (3, 'alan@example.test');
INSERT INTO sessions VALUES (1, 1, 75), (2, 1, 0), (3, 2, 41), (4, 2, 2), (5, 3, 12);
