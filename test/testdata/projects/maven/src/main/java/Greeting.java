final class Greeting {
    static String to(String name) {
        return "Hello, " + name;
    }
}
